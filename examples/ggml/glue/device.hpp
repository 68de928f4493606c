/// The two objects through which ggml knows the back end.
#pragma once

#include <ggml-backend-impl.h>

// An older ggml lacks these. The library must still load there, to say what is wrong.
#pragma weak ggml_backend_buft_alloc_buffer_n
#pragma weak ggml_backend_buft_get_alloc_size_n

namespace mxkit::ggml {

inline constexpr char name[] = "mxkit";

ggml_backend_reg_t registration();
ggml_backend_dev_t device();

}  // namespace mxkit::ggml
