/// ggml's three operations on 4-bit weights, as calls of mxkit. It needs nothing of ggml's.
#pragma once

#include <array>
#include <mxkit/dequantize.hpp>
#include <mxkit/grouped_matmul.hpp>
#include <mxkit/matmul.hpp>
#include <mxkit/tiled_quantize.hpp>
#include <numeric>
#include <utility>

#include "strided.hpp"
#include "team.hpp"
#include "weights.hpp"

namespace mxkit::ggml {

using std::uint32_t;

/// Packed matrices along two axes, of which the first changes fastest.
struct WeightStack {
  std::vector<PackedView> matrices;
  size_t first_axis = 1;
};

/// It keeps its buffers from one call to the next. Every result is dense.
class Engine {
 public:
  void set_threads(int count) { threads_ = static_cast<unsigned>(std::max(count, 1)); }

  /// Quantises the activations for the products that follow. A row's floats have no gaps.
  Outcome take_activations(const Strided<float>& a) {
    input_sizes_ = a.sizes;
    const size_t k = a.sizes[0];
    const size_t rows = a.sizes[1];
    uint8_t* const codes = room(codes_, a.rows() * k);
    float* const scales = room(scales_, a.rows() * k / tile.columns);
    const MatrixShape shape{rows, k, rows == 1 ? k : a.strides[1] / sizeof(float)};
    return run_team(threads_for(a.rows() * k), [&](Pe pe) {
      return for_each_while_ok(a.matrices(), [&](size_t matrix) {
        const size_t first = matrix * rows * k;
        return tiled_quantize<Format::int8>(a.at(matrix), codes + first,
                                            scales + (first / tile.columns), shape, tile, pe);
      });
    });
  }

  /// `MUL_MAT`. Along each of the two outer axes, an equal run of the activations' matrices shares
  /// one of the weights'.
  Outcome multiply(const WeightStack& weights, float* d) {
    const size_t rows = input_sizes_[1];
    const size_t inner = input_sizes_[2];
    const size_t outer = input_sizes_[3];
    const size_t inner_run = inner / weights.first_axis;
    const size_t outer_run = outer / (weights.matrices.size() / weights.first_axis);
    const PackedView& model = weights.matrices.front();
    // Each thread multiplies alone, as a barrier costs too much beside a small layer's product.
    // Rows are the better share, once they are enough to pay for decoding all of the weights.
    const bool by_rows = rows >= size_t{32} * threads_;
    const QuantizedView most = activations(0, by_rows ? (rows / threads_) + 1 : rows);
    const MatmulOptions options{
        .result_stride = model.n,
        .workspace_floats = std::max(matmul_full_workspace_floats(most, model),
                                     matmul_workspace_floats(activations(0, rows), model))};
    const size_t pitch = options.workspace_floats + floats_apart;
    float* const workspace = room(workspace_, threads_ * pitch);
    return with_scheme(model, [&]<FixedScheme OfB>() {
      return run_team(threads_, [&](Pe pe) {
        const Share down = share_of(rows, 1, by_rows ? pe : Pe{});
        const Share across = share_of(model.n, panel_rows, by_rows ? Pe{} : pe);
        return for_each_while_ok(inner * outer, [&](size_t matrix) {
          const size_t shared =
              (matrix / inner / outer_run * weights.first_axis) + (matrix % inner / inner_run);
          const size_t row = (matrix * rows) + down.first;
          return matmul<of_a, OfB>(activations(row, down.count),
                                   rows_of(weights.matrices[shared], across.first, across.count),
                                   options, nullptr, d + (row * model.n) + across.first, nullptr,
                                   workspace + (pe.index * pitch));
        });
      });
    });
  }

  /// `MUL_MAT_ID`. Row t of `ids` names the experts of token t, whose activations are matrix t.
  /// That has a row for each of those experts, or fewer rows, which then repeat.
  Outcome multiply_by_id(const WeightStack& experts, const Strided<std::int32_t>& ids, float* d) {
    if (!are_below(ids, experts.matrices.size()))
      return {"an id names an expert that is not there"};
    const Groups groups = route(ids, experts.matrices.size());
    const QuantizedView a = activations(0, input_sizes_[1] * input_sizes_[2]);
    const PackedView& model = experts.matrices.front();
    // Each thread prepares a group's rows for itself.
    const MatmulOptions options{
        .workspace_floats = std::max(
            grouped_matmul_workspace_floats(a, model, threads_),
            threads_ * matmul_full_workspace_floats(activations(0, largest_group_), model))};
    float* const workspace = room(workspace_, options.workspace_floats);
    return with_scheme(model, [&]<FixedScheme OfB>() {
      return run_team(threads_, [&](Pe pe) {
        return grouped_matmul<of_a, OfB>(a, experts.matrices.data(), groups, options, nullptr, d,
                                         nullptr, workspace, pe, Barrier{pe});
      });
    });
  }

  /// `GET_ROWS`. Each row of `ids` lists rows of its own matrix of the weights.
  Outcome look_up(const WeightStack& weights, const Strided<std::int32_t>& ids, float* values) {
    const PackedView& model = weights.matrices.front();
    if (!are_below(ids, model.n)) return {"an id names a row that is not there"};
    const size_t count = ids.sizes[0];
    const Lookup lookup{room(a_rows_, count), count};
    uint8_t* const codes =
        room(found_codes_, code_bytes(Format::e2m1, MatrixShape{count, model.k}));
    uint8_t* const scales = room(found_scales_, unpacked_scale_bytes(model, lookup));
    Outcome outcome;
    for (size_t list = 0; list < ids.rows() && outcome.error == nullptr; ++list) {
      for (size_t i = 0; i < count; ++i) a_rows_[i] = ids.item((list * count) + i);
      outcome = run_team(threads_for(count * model.k), [&](Pe pe) {
        const Quantized rows = unpack(weights.matrices[list], lookup, codes, scales, 0, pe);
        if (rows.status != Status::ok) return rows.status;
        Barrier{pe}();
        return dequantize(rows.view, values + (list * count * model.k), 0, pe);
      });
    }
    return outcome;
  }

 private:
  /// These are the codes and the blocks of ggml's own activations, Q8_0.
  static constexpr FixedScheme of_a{Scaling::tiled, Format::int8};
  static constexpr TileShape tile{1, 32};

  /// A core fetches cache lines ahead, so two threads' workspaces lie a page apart.
  static constexpr size_t floats_apart = 1024;

  /// A pass over a few rows takes less time than starting the other threads does.
  [[nodiscard]] unsigned threads_for(size_t elements) const {
    return elements <= 16384 ? 1 : threads_;
  }

  template <class T>
  static T* room(std::vector<T>& buffer, size_t count) {
    if (buffer.size() < count) buffer.resize(count);
    return buffer.data();
  }

  template <class Step>
  static Status for_each_while_ok(size_t count, Step step) {
    Status status = Status::ok;
    for (size_t index = 0; index < count && status == Status::ok; ++index) status = step(index);
    return status;
  }

  template <class Body>
  static Outcome with_scheme(const PackedView& weights, Body body) {
    if (weights.scheme.scaling == Scaling::mx)
      return body.template operator()<FixedScheme{Scaling::mx, Format::e2m1}>();
    return body.template operator()<FixedScheme{Scaling::nvfp4, Format::e2m1}>();
  }

  static bool are_below(const Strided<std::int32_t>& ids, size_t limit) {
    for (size_t index = 0; index < ids.rows() * ids.sizes[0]; ++index) {
      if (ids.item(index) < 0 || std::cmp_greater_equal(ids.item(index), limit)) return false;
    }
    return true;
  }

  /// `first_row` counts through all matrices.
  [[nodiscard]] QuantizedView activations(size_t first_row, size_t rows) const {
    const size_t k = input_sizes_[0];
    return {.codes = codes_.data() + (first_row * k),
            .scheme = {.scaling = of_a.scaling, .format = of_a.format, .tile = tile},
            .shape = MatrixShape{rows, k},
            .tile_scales = scales_.data() + (first_row * k / tile.columns)};
  }

  /// Sorts the pairs of a token and an expert by expert.
  Groups route(const Strided<std::int32_t>& ids, size_t experts) {
    const size_t used = ids.sizes[0];
    const size_t pairs = used * ids.sizes[1];
    ends_.assign(experts, 0);
    for (size_t pair = 0; pair < pairs; ++pair) ++ends_[ids.item(pair)];
    largest_group_ = std::ranges::max(ends_);
    std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), 0U);
    uint32_t* const a_rows = room(a_rows_, pairs);
    uint32_t* const d_rows = room(d_rows_, pairs);
    const size_t rows_a_token = input_sizes_[1];
    for (uint32_t pair = 0; pair < pairs; ++pair) {
      const uint32_t position = ends_[ids.item(pair)]++;
      a_rows[position] = (pair / used * rows_a_token) + (pair % used % rows_a_token);
      d_rows[position] = pair;
    }
    return {ends_.data(), experts, a_rows, d_rows, pairs};
  }

  unsigned threads_ = 1;
  std::array<size_t, 4> input_sizes_ = {};
  std::vector<uint8_t> codes_;
  std::vector<float> scales_;
  std::vector<float> workspace_;
  std::vector<uint32_t> ends_;
  std::vector<uint32_t> a_rows_;
  std::vector<uint32_t> d_rows_;
  size_t largest_group_ = 0;
  std::vector<uint8_t> found_codes_;
  std::vector<uint8_t> found_scales_;
};

}  // namespace mxkit::ggml
