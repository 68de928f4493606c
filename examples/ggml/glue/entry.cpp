/// The two functions that ggml looks for in the library. They run before anything is known of the
/// CPU, so this file is built without vectors.
#include <cstdio>
#include <cstring>

#include "../cpu.hpp"
#include "device.hpp"

namespace {

/// ggml itself compares the interface's version. It also renumbers its operations and changes its
/// tensors without a new version, which would give wrong results here.
bool is_built_for_this_ggml() {
  constexpr struct {
    ggml_op op;
    const char* name;
  } operations[] = {{GGML_OP_MUL_MAT, "MUL_MAT"},
                    {GGML_OP_MUL_MAT_ID, "MUL_MAT_ID"},
                    {GGML_OP_RESHAPE, "RESHAPE"},
                    {GGML_OP_TRANSPOSE, "TRANSPOSE"},
                    {GGML_OP_GET_ROWS, "GET_ROWS"}};
  for (const auto& [op, name] : operations) {
    if (std::strcmp(ggml_op_name(op), name) != 0) return false;
  }
  // A tensor's overhead also counts a header of four words.
  return ggml_tensor_overhead() == sizeof(ggml_tensor) + (4 * sizeof(void*));
}

}  // namespace

/// 0 declines to load.
extern "C" [[gnu::visibility("default")]] int ggml_backend_score() {
  if (const char* const lacking = mxkit::ggml::what_the_cpu_lacks()) {
    std::fprintf(stderr, "mxkit: not loaded, because this CPU lacks %s\n", lacking);
    return 0;
  }
  if (!is_built_for_this_ggml()) {
    std::fprintf(stderr,
                 "mxkit: not loaded, because it was built for another ggml than this one, %s. "
                 "Build it again with: make ggml-backend GGML_DIR=<the source of this ggml>\n",
                 ggml_version());
    return 0;
  }
  return 1;
}

extern "C" [[gnu::visibility("default")]] ggml_backend_reg_t ggml_backend_init() {
  return mxkit::ggml::registration();
}
