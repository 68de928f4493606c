/// A tensor's elements, where ggml has them.
#pragma once

#include <array>
#include <cstddef>

namespace mxkit::ggml {

using std::size_t;

/// An array of four axes as ggml describes it: the innermost first, with strides in bytes.
template <class T>
struct Strided {
  const void* data;
  std::array<size_t, 4> sizes;
  std::array<size_t, 4> strides;

  [[nodiscard]] size_t matrices() const { return sizes[2] * sizes[3]; }
  [[nodiscard]] size_t rows() const { return sizes[1] * matrices(); }
  [[nodiscard]] size_t offset_of_matrix(size_t index) const {
    return (index % sizes[2] * strides[2]) + (index / sizes[2] * strides[3]);
  }
  [[nodiscard]] const T* at(size_t matrix, size_t row = 0, size_t column = 0) const {
    return reinterpret_cast<const T*>(static_cast<const char*>(data) + offset_of_matrix(matrix) +
                                      (row * strides[1]) + (column * strides[0]));
  }
  /// `index` counts through all four axes.
  [[nodiscard]] T item(size_t index) const {
    const size_t row = index / sizes[0];
    return *at(row / sizes[1], row % sizes[1], index % sizes[0]);
  }
};

}  // namespace mxkit::ggml
