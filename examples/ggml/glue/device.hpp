/// What entry.cpp needs from the part of the library that is built for vectors.
#pragma once

#include <ggml-backend-impl.h>

namespace mxkit::ggml {

ggml_backend_reg_t registration();

}  // namespace mxkit::ggml
