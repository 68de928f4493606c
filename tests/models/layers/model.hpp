/// What the two layers share. Each looks up its tokens in an export's packed embedding.
#pragma once

#include "mxkit/dequantize.hpp"
#include "mxkit/driver.hpp"
#include "mxkit/matmul.hpp"
#include "mxkit/platform.hpp"
#include "mxkit/unpack.hpp"
#include "weights.h"

namespace mxkit::driver {

using std::size_t;
using std::uint32_t;
using std::uint8_t;

/// A PE's calls of kernels. After each it waits for the others, and it keeps the first failure.
struct Steps {
  Pe pe;
  Barrier sync{pe};
  Status status = Status::ok;

  void operator()(Status next) {
    if (status == Status::ok) status = next;
    sync();
  }
  QuantizedView operator()(const Quantized& made) {
    (*this)(made.status);
    return made.view;
  }
  void rectify(float* values, size_t count) const {
    for (size_t at = pe.index; at < count; at += pe.count)
      values[at] = values[at] > 0 ? values[at] : 0;
    sync();
  }
};

/// Room for a quantised matrix, under any scheme used here.
struct Room {
  uint8_t* codes;
  float* scales;

  explicit Room(size_t count)
      : codes(scratch<uint8_t>(count)), scales(scratch<float>(count / 16)) {}
  [[nodiscard]] uint8_t* scale_bytes() const { return reinterpret_cast<uint8_t*>(scales); }
};

[[noreturn]] inline void fail(const char* problem) {
  platform::print(problem);
  platform::exit(2);
}

/// The file is padded to whole floats, which gives the blob their alignment.
inline const void* read_blob() {
  const auto* blob = input<float>((WEIGHTS_BYTES + 3) / 4, "blob");
  if (const char* problem = weights_check(blob, WEIGHTS_BYTES)) fail(problem);
  return blob;
}

struct Model {
  const void* blob = read_blob();
  PackedView embedding = matrix("embed.weight");
  size_t hidden = embedding.k;
  size_t count = size_argument("tokens");
  Lookup tokens{input<uint32_t>(count, "tokens"), count};
  float* x = scratch<float>(count * hidden);
  float* y = output<float>(count * hidden);

  /// Of a stack, the first expert's entry is followed by the others'.
  [[nodiscard]] PackedView matrix(const char* name, size_t expert = 0) const {
    const mxkit_export_tensor* entry = weights_find(name);
    if (entry == nullptr) fail(name);
    return mxkit_export_view(blob, entry[expert]);
  }
  void embed(Steps& step, const Room& room) const {
    const QuantizedView rows = step(unpack(embedding, tokens, room.codes, room.scales, 0, step.pe));
    step(dequantize(rows, x, 0, step.pe));
  }
};

}  // namespace mxkit::driver
