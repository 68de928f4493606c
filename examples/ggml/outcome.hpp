/// How the back end's calls fail. They throw nothing, because a libgcc from before the RVV
/// intrinsics aborts when it unwinds a frame that holds vectors.
#pragma once

#include <mxkit/types.hpp>

namespace mxkit::ggml {

struct [[nodiscard]] Outcome {
  const char* error = nullptr;  ///< Null if all went well.

  static Outcome of(Status status) { return {status == Status::ok ? nullptr : describe(status)}; }
};

}  // namespace mxkit::ggml
