/// Includes the back end's file from the folder that `MXKIT_DETAIL_OPERATOR` names. If there is no
/// such file, the operator is scalar. Each loop.hpp includes this anew, so it has no guard.
#include "mxkit/detail/backend.hpp"

// clang-format off
#define MXKIT_DETAIL_QUOTED(path) #path
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define MXKIT_DETAIL_PATH(folder, file) MXKIT_DETAIL_QUOTED(mxkit/detail/folder/file)
// clang-format on

#if __has_include(MXKIT_DETAIL_PATH(MXKIT_DETAIL_OPERATOR, MXKIT_DETAIL_BACKEND_FILE))
#include MXKIT_DETAIL_PATH(MXKIT_DETAIL_OPERATOR, MXKIT_DETAIL_BACKEND_FILE)
#endif
#undef MXKIT_DETAIL_OPERATOR
