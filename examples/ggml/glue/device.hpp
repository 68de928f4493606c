/// The two objects through which ggml knows the back end.
#pragma once

#include <ggml-backend-impl.h>

namespace mxkit::ggml {

ggml_backend_reg_t registration();
ggml_backend_dev_t device();

}  // namespace mxkit::ggml
