/// Matrix multiply: its checks and its loop nest. One PE sums each element of D, in rising k.
#pragma once

#include "mxkit/detail/matmul/scalar.hpp"
#include "mxkit/detail/matmul/workspace.hpp"

#define MXKIT_DETAIL_OPERATOR matmul
#include "mxkit/detail/include_backend.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// What this operator needs from a back end. `P` is a `LinkedOperands`.
template <class B, class D, class P>
concept Multiplies =
    Packs<B> && DecodesFloats<B> &&
    requires(B backend, P linked, const MatmulRecipe& recipe, const Sizes& sizes, bool direct,
             const StoredCodes& codes, const Bf16* values, const Prepared& a, size_t at,
             size_t count, Range range, const Chunk& chunk, const Target& target, const Tile& tile,
             float* floats, const Epilogue<D>& epilogue) {
      // Up to so many rows of A, the plan is direct.
      { direct_rows(backend, recipe, sizes) } -> std::same_as<size_t>;
      { method_of(backend, linked, recipe, sizes, direct) } -> std::same_as<Method>;
      // Whether `add_chunk` takes these codes as lines.
      { reads_lines(backend, codes) } -> std::same_as<bool>;
      // Prepares some lines of A over some k, from element `at` on, with -0 beyond a line's end.
      prepare_codes(backend, linked, recipe, codes, range, range, a, at);
      // floats[i] = values[i] * the method's factor.
      prepare_values(backend, recipe, values, count, floats);
      // Adds the chunk's products to the sums.
      add_chunk(backend, linked, recipe, chunk, target, tile);
      // Writes those rows and columns of D from their sums, and returns the bits of their amax.
      { finish_sums(backend, epilogue, floats, range, range) } -> std::same_as<uint32_t>;
    };

/// `finish_sums` with D's type erased, so that all result types share one loop nest.
struct Finisher {
  const void* epilogue;
  uint32_t (*finish)(const void* epilogue, const float* sums, Range rows, Range columns);
};

inline constexpr float unit_scale = 1;

template <class Backend, class P, class A, class B>
class MatmulLoop {
 public:
  MXKIT_DETAIL_INLINE MatmulLoop(const A& a, const B& b, float* workspace, Pe pe)
      : pe_(pe),
        sizes_(sizes_of(a, b)),
        recipe_{.a_format = scheme_of(a).format,
                .b_format = b.scheme.format,
                .a_scale_type = spec_of(scheme_of(a).scaling).scale_type,
                .b_scale_type = spec_of(b.scheme.scaling).scale_type,
                .b_table = &table_of<P::b>(b.scheme.format)},
        plan_(choose_plan(room_for(sizes_, pe.count))),
        work_(workspace, sizes_, plan_, recipe_.method.arithmetic, pe),
        a_(a, sizes_),
        b_(b, sizes_, work_.codes) {}

  /// Writes the PE's share of D, and returns the bits of its amax. Every PE runs this nest, in
  /// which a panel is 32 columns of D:
  ///
  ///   for each band of A's rows:
  ///     for each group of B's panels:      (one group, if one span holds all of k)
  ///       for each span of k:
  ///         wait until no PE reads the last prepared A
  ///         decode this PE's share of A[band, span] into the workspace
  ///         wait until all of it is there
  ///         for each panel, and its rows, in this PE's share of band x group:
  ///           if this is the first span:
  ///             sums = 0
  ///           for each chunk of the span:
  ///             find B[panel, chunk], and pack it if it cannot be read in place
  ///             for each k-block of the chunk:
  ///               sums += (A[rows, k-block] * B[panel, k-block]^T) * (A's scale * B's scale)
  ///           if this is the last span:
  ///             D[rows, panel] = alpha * sums + beta * C + bias
  template <class Sync>
  MXKIT_DETAIL_INLINE uint32_t run(const Finisher& finisher, Sync& sync) {
    const size_t panels = ceil_div(sizes_.n, panel_width);
    const size_t group_size = plan_.span >= sizes_.k ? panels : plan_.panels * pe_.count;
    uint32_t amax = 0;
    for (const Range band : Ranges{sizes_.m, plan_.rows}) {
      for (const Range group : Ranges{panels, group_size}) {
        for (const Range span : Ranges{sizes_.k, plan_.span}) {
          if (band.begin != 0 || group.begin != 0 || span.begin != 0) sync();
          prepare_share_of_a(band, span);
          sync();
          for_each_panel_of_share(band, group, [&](const Panel& panel) MXKIT_DETAIL_INLINED {
            if (span.begin == 0) fill_floats(Backend{}, panel.sums.totals, panel.sum_count(), 0);
            for (size_t k = span.begin; k < span.end;) k += multiply_chunk(panel, span, k);
            if (span.end == sizes_.k) amax = greater(amax, write_d(finisher, band, panel));
          });
        }
      }
    }
    return amax;
  }

 private:
  /// What one PE has of one panel. The rows count from the band's first.
  struct Panel {
    Range rows;
    Range columns;
    Sums sums;

    [[nodiscard]] size_t sum_count() const { return rows.size() * panel_width; }
  };

  /// It also settles the recipe's method.
  MXKIT_DETAIL_INLINE Plan choose_plan(size_t room) {
    if (sizes_.m > direct_rows(Backend{}, recipe_, sizes_) && sizes_.k != 0) {
      recipe_.method = method_of(Backend{}, P{}, recipe_, sizes_, false);
      const Plan plan = tiled_plan(sizes_, recipe_.method.arithmetic, room, pe_.count);
      if (plan.rows != 0) return plan;
    }
    recipe_.method = method_of(Backend{}, P{}, recipe_, sizes_, true);
    return direct_plan(sizes_, recipe_.method, room, pe_.count);
  }

  /// The PEs share the rows, or if those are too few, the span.
  [[gnu::noinline]] void prepare_share_of_a(Range band, Range span) const {
    const bool by_rows = band.size() >= pe_.count;
    const Range mine = share(by_rows ? band.size() : ceil_div(span.size(), span_unit), pe_);
    const Range down = by_rows ? mine : Range{0, band.size()};
    const size_t last = by_rows ? span.size() : lesser(mine.end * span_unit, span.size());
    for (size_t first = by_rows ? 0 : mine.begin * span_unit; first < last;) {
      const size_t end = lesser(first + work_.contiguous_from(first), last);
      const Patch patch{
          .lines = {band.begin + down.begin, band.begin + down.end},
          .ks = {span.begin + first, span.begin + end},
          .element = work_.element_at(down.begin, first),
          .scales = sizes_.a_block == 0 ? nullptr : work_.a_scale_at(down.begin, first)};
      a_.prepare(recipe_, patch, work_.a);
      first = end;
    }
  }

  /// A PE's share does not depend on the span, so it finds its sums where it left them.
  template <class Visit>
  MXKIT_DETAIL_INLINE void for_each_panel_of_share(Range band, Range group, Visit visit) const {
    const size_t height = band.size();
    const Range mine = share(group.size() * height, pe_);
    const size_t skipped = height == 1 ? mine.begin : mine.begin / height;
    size_t column = (group.begin + skipped) * panel_width;
    size_t first = mine.begin - (skipped * height);
    float* totals = work_.sums;
    for (size_t left = mine.size(); left != 0; column += panel_width, first = 0) {
      const size_t count = lesser(left, height - first);
      left -= count;
      float* const partial = sizes_.k_block > span_unit ? totals + (count * panel_width) : totals;
      visit(Panel{{first, first + count},
                  {column, lesser(column + panel_width, sizes_.n)},
                  {totals, partial}});
      if (plan_.span < sizes_.k) totals += count * sums_a_row(sizes_);
    }
  }

  /// Adds the products of the chunk that starts at `k` to the panel's sums, and returns its length.
  MXKIT_DETAIL_INLINE size_t multiply_chunk(const Panel& panel, Range span, size_t k) const {
    const size_t offset = k - span.begin;
    const size_t in_a = lesser(span.end - k, work_.contiguous_from(offset));
    Chunk chunk = cut_chunk(k, lesser(lesser(in_a, plan_.depth), b_.reach(k)));
    chunk.columns = panel.columns.size();
    b_.find(panel.columns.begin, k, chunk);
    const Target target{
        &work_.a, work_.element_at(panel.rows.begin, offset),
        sizes_.a_block == 0 ? &unit_scale : work_.a_scale_at(panel.rows.begin, offset),
        panel.rows.size(), panel.sums};
    add_chunk(Backend{}, P{}, recipe_, chunk, target, work_.tile);
    return chunk.k_blocks * chunk.length;
  }

  /// Returns the bits of the amax of what it wrote.
  MXKIT_DETAIL_INLINE uint32_t write_d(const Finisher& finisher, Range band,
                                       const Panel& panel) const {
    // Without block scales there is one k-block, which no chunk has finished.
    if (sizes_.k_block == 0 && recipe_.method.unit != 1)
      multiply_span(Backend{}, panel.sums.totals, panel.sum_count(), recipe_.method.unit);
    const Range rows{band.begin + panel.rows.begin, band.begin + panel.rows.end};
    return finisher.finish(finisher.epilogue, panel.sums.totals, rows, panel.columns);
  }

  /// The longest chunk from `k` on, of at most `limit`, whose k-blocks are evenly spaced in B.
  [[nodiscard]] Chunk cut_chunk(size_t k, size_t limit) const {
    const size_t k_block = sizes_.k_block;
    if (k_block == 0) return {.length = limit, .resumes = true, .finishes = false};
    if (sizes_.has_short_k_blocks()) {
      if (sizes_.b_block > k_block) limit = lesser(limit, sizes_.b_block - (k % sizes_.b_block));
      return {.k_blocks = limit >> sizes_.grain_log2(), .length = k_block};
    }
    const size_t done = k % k_block;
    const size_t length = lesser(limit, k_block - done);
    return {.length = length,
            .resumes = done != 0,
            .finishes = done + length == k_block || k + length == sizes_.k};
  }

  Pe pe_;
  Sizes sizes_;
  MatmulRecipe recipe_;
  Plan plan_;
  Workspace<P::b_is_packed> work_;
  SideA<Backend, P, A> a_;
  SideB<Backend, B> b_;
};

template <class Backend, class P, class A, class B, class Sync>
[[gnu::noinline]] void multiply_checked(const A& a, const B& b, const Finisher& finisher,
                                        float* amax_d, float* workspace, Pe pe, Sync& sync) {
  const uint32_t amax = MatmulLoop<Backend, P, A, B>(a, b, workspace, pe).run(finisher, sync);
  const float largest = combine_amax(amax, workspace, pe, sync);
  if (pe.index == 0 && amax_d != nullptr) *amax_d = largest;
  sync();
}

template <size_t CBytes, size_t DBytes, class A, class B>
[[gnu::noinline]] Status check_matmul_buffers(const A& a, const B& b, const MatmulOptions& options,
                                              const void* c, const void* d, const float* amax_d,
                                              const float* workspace, Pe pe) {
  return check_apart<3>([&]() MXKIT_DETAIL_INLINED {
    const MatrixShape result{lines_of(a), lines_of(b), options.result_stride};
    const Region of_c = values_at(options.beta != 0 ? c : nullptr, result, CBytes);
    const Region of_d = values_at(d, result, DBytes);
    return Regions{of_d,
                   array_at(amax_d),
                   array_at(workspace, workspace_floats(sizes_of(a, b), pe.count)),
                   elements_at(a),
                   scales_at(a),
                   elements_at(b),
                   scales_at(b),
                   array_at(options.bias, lines_of(b)),
                   unless_in_place(of_c, of_d)};
  });
}

template <class Backend, Linked L, class A, class B, class D, class Sync>
Status multiply(const A& a, const B& b, const MatmulOptions& options, const AddendOf<D>* c, D* d,
                float* amax_d, float* workspace, Pe pe, Sync& sync) {
  static_assert(is_value_type<D> || is_fp8<D>,
                "mxkit: D must be Bf16, Fp16, float or Fp8 of an 8-bit format");
  using P = LinkedOperands<kind_of<A>, L, std::is_same_v<B, PackedView>>;
  static_assert(Multiplies<Backend, D, P>);
  if (!can_sync<Sync>(pe)) return Status::bad_pe;
  Status status = check_operands(a, b, pe);
  const size_t n = lines_of(b);
  if (status != Status::ok || lines_of(a) == 0 || n == 0) return status;
  if (options.result_stride != 0 && options.result_stride < n) return Status::bad_stride;
  if (has_narrow_sizes &&
      !is_addressable(MatrixShape{lines_of(a), n, options.result_stride}, sizeof *c))
    return Status::bad_option;
  if (d == nullptr || workspace == nullptr || (options.beta != 0 && c == nullptr)) {
    return Status::bad_option;
  }
  status = check_matmul_buffers<sizeof *c, sizeof *d>(a, b, options, c, d, amax_d, workspace, pe);
  if (status != Status::ok) return status;

  with_nearest_even([&] {
    const Epilogue<D> epilogue{
        .sum_factor = (options.alpha * tensor_scale_of(a)) * tensor_scale_of(b),
        .c = options.beta != 0 ? c : nullptr,
        .c_factor = options.beta * options.scale_c,
        .bias = options.bias,
        .scale_d = options.scale_d,
        .d = d,
        .stride = greater(options.result_stride, n)};
    const auto finish = [](const void* erased, const float* sums, Range rows, Range columns) {
      return finish_sums(Backend{}, *static_cast<const Epilogue<D>*>(erased), sums, rows, columns);
    };
    multiply_checked<Backend, P>(a, b, Finisher{&epilogue, finish}, amax_d, workspace, pe, sync);
  });
  return Status::ok;
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
