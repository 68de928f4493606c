/// The product, in the order that matmul_plan.hpp gives. One PE sums each element of D in rising k.
#pragma once

#include "mxkit/detail/amax.hpp"
#include "mxkit/detail/matmul/scalar.hpp"
#include "mxkit/detail/matmul/sides.hpp"

#define MXKIT_DETAIL_OPERATOR matmul
#include "mxkit/detail/include_backend.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// What this operator needs from a back end.
template <class B, class D, class P>
concept Multiplies =
    Packs<B> && DecodesFloats<B> &&
    requires(B backend, P linked, const MatmulRecipe& recipe, const Sizes& sizes, bool direct,
             const StoredCodes& codes, const Bf16* values, const Prepared& a, size_t at,
             size_t count, Range range, const Chunk& chunk, const Target& target, const Tile& tile,
             float* floats, const Epilogue<D>& epilogue) {
      // Up to so many rows, the product is direct.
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

/// `finish_sums` with D's type erased, so that all result types share one walk.
struct Finisher {
  const void* epilogue;
  uint32_t (*finish)(const void* epilogue, const float* sums, Range rows, Range columns);
};

template <class Backend, class D>
uint32_t finish_erased(const void* epilogue, const float* sums, Range rows, Range columns) {
  return finish_sums(Backend{}, *static_cast<const Epilogue<D>*>(epilogue), sums, rows, columns);
}

inline constexpr float unit_scale = 1;

template <class Operand>
constexpr Scheme scheme_of(const Operand& operand) {
  if constexpr (is_plain<Operand>) {
    return {Scaling::tensor, Format{format_count}};
  } else {
    return operand.scheme;
  }
}

template <class Backend, class P, class A, class B>
class ProductWalk {
 public:
  MXKIT_DETAIL_INLINE ProductWalk(const A& a, const B& b, float* workspace, Pe pe)
      : pe_(pe),
        sizes_(sizes_of(a, b)),
        recipe_{.a_format = scheme_of(a).format,
                .b_format = b.scheme.format,
                .a_scale_type = spec_of(scheme_of(a).scaling).scale_type,
                .b_scale_type = spec_of(b.scheme.scaling).scale_type,
                .b_table = &table_of<P::b>(b.scheme.format)},
        plan_(choose_plan(room_for(sizes_, pe.count))),
        sums_(plan_.sums == 0 ? stack_sums_ : workspace + (pe.index * plan_.own_floats())),
        tile_(sums_ + plan_.sums),
        a_(a, sizes_),
        b_(b, sizes_, row_buffer()) {
    lay_out_a(workspace + (pe.count * plan_.own_floats()));
  }

  /// Writes the PE's share of D, and returns the bits of its amax. Other PEs may still be reading
  /// prepared A.
  template <class Sync>
  MXKIT_DETAIL_INLINE uint32_t run(const Finisher& finisher, Sync& sync) {
    const size_t panels = ceil_div(sizes_.n, panel_width);
    const size_t round = plan_.span >= sizes_.k ? panels : plan_.panels * pe_.count;
    uint32_t amax = 0;
    for (size_t row = 0; row < sizes_.m; row += plan_.rows) {
      const Range rows{row, lesser(row + plan_.rows, sizes_.m)};
      for (size_t panel = 0; panel < panels; panel += round) {
        Range ks{0, 0};
        do {
          ks = {ks.end, lesser(ks.end + plan_.span, sizes_.k)};
          if (ks.end != 0) {
            if (row != 0 || panel != 0 || ks.begin != 0) sync();
            prepare_share(rows, ks);
            sync();
          }
          amax =
              greater(amax, add_share(rows, {panel, lesser(panel + round, panels)}, ks, finisher));
        } while (ks.end != sizes_.k);
      }
    }
    return amax;
  }

 private:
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

  MXKIT_DETAIL_INLINE void lay_out_a(float* floats) {
    const PlaneSizes planes = plane_sizes(sizes_, recipe_.method.arithmetic);
    const size_t units = plan_.rows * (plan_.span / span_unit);
    float* const integers = floats + (units * planes.floats);
    float* const misfits = integers + (units * planes.integers);
    a_scales_ = misfits + (units * planes.misfits);
    prepared_ = {.floats = floats,
                 .integers = reinterpret_cast<std::int8_t*>(integers),
                 .misfits = reinterpret_cast<uint8_t*>(misfits),
                 .pitch = plan_.pitch,
                 .grain_stride = sizes_.a_block != 0 ? plan_.rows : 0,
                 .row_stride = sizes_.a_block != 0 ? size_t{1} : 0};
  }

  /// A pitch below the span is a power of two.
  [[nodiscard]] size_t within_pitch(size_t offset) const {
    return offset < plan_.pitch ? offset : offset & (plan_.pitch - 1);
  }
  /// Of a row of prepared A, and a k of its span.
  [[nodiscard]] size_t element_at(size_t row, size_t offset) const {
    if (plan_.rows == 1) return offset;
    const size_t within = within_pitch(offset);
    return ((offset - within) * plan_.rows) + (row * plan_.pitch) + within;
  }
  /// Likewise, if A has scales.
  [[nodiscard]] float* a_scale_at(size_t row, size_t offset) const {
    return a_scales_ + ((offset >> sizes_.grain_log2()) * plan_.rows) + row;
  }

  RowBuffer row_buffer() {
    if (plan_.codes == 0) return {stack_codes_, sizeof stack_codes_ / panel_width};
    return {reinterpret_cast<uint8_t*>(tile_ + plan_.tile),
            plan_.codes * sizeof(float) / panel_width};
  }

  /// The PEs share the rows, or if those are too few, the span.
  [[gnu::noinline]] void prepare_share(Range rows, Range ks) const {
    const size_t height = rows.end - rows.begin;
    const size_t length = ks.end - ks.begin;
    const bool by_rows = height >= pe_.count;
    const Range mine = share(by_rows ? height : ceil_div(length, span_unit), pe_);
    const Range down = by_rows ? mine : Range{0, height};
    const Range along = by_rows
                            ? Range{0, length}
                            : Range{mine.begin * span_unit, lesser(mine.end * span_unit, length)};
    for (size_t first = along.begin; first < along.end;) {
      const size_t end = lesser(first - within_pitch(first) + plan_.pitch, along.end);
      const Patch patch{.lines = {rows.begin + down.begin, rows.begin + down.end},
                        .ks = {ks.begin + first, ks.begin + end},
                        .element = element_at(down.begin, first),
                        .scales = sizes_.a_block == 0 ? nullptr : a_scale_at(down.begin, first)};
      a_.prepare(recipe_, patch, prepared_);
      first = end;
    }
  }

  /// The PE takes the same rows of the same panels through every span. The last writes them to D.
  uint32_t add_share(Range rows, Range panels, Range ks, const Finisher& finisher) {
    const size_t height = rows.end - rows.begin;
    const bool keeps_sums = plan_.span < sizes_.k;
    float* totals = sums_;
    uint32_t amax = 0;
    const Range mine = share((panels.end - panels.begin) * height, pe_);
    const size_t skipped = height == 1 ? mine.begin : mine.begin / height;
    size_t column = (panels.begin + skipped) * panel_width;
    size_t first = mine.begin - (skipped * height);
    for (size_t left = mine.end - mine.begin; left != 0; column += panel_width, first = 0) {
      const size_t count = lesser(left, height - first);
      left -= count;
      const Range columns{column, lesser(column + panel_width, sizes_.n)};
      const size_t sums = count * panel_width;
      if (ks.begin == 0) fill_floats(Backend{}, totals, sums, 0);
      add_span({first, first + count}, columns, ks,
               {totals, sizes_.k_block > span_unit ? totals + sums : totals});
      if (ks.end == sizes_.k) {
        // Without block scales there is one k-block, which no chunk has finished.
        if (sizes_.k_block == 0 && recipe_.method.unit != 1)
          multiply_span(Backend{}, totals, sums, recipe_.method.unit);
        const Range done{rows.begin + first, rows.begin + first + count};
        amax = greater(amax, finisher.finish(finisher.epilogue, totals, done, columns));
      }
      if (keeps_sums) totals += count * sums_a_row(sizes_);
    }
    return amax;
  }

  /// `rows` counts those of prepared A.
  MXKIT_DETAIL_INLINE void add_span(Range rows, Range columns, Range ks, Sums sums) const {
    Target target{&prepared_, 0, &unit_scale, rows.end - rows.begin, sums};
    for (size_t k = ks.begin; k < ks.end;) {
      const size_t in_a = lesser(ks.end - k, plan_.pitch - within_pitch(k - ks.begin));
      Chunk chunk = cut_chunk(k, lesser(lesser(in_a, plan_.depth), b_.reach(k)));
      target.element = element_at(rows.begin, k - ks.begin);
      chunk.columns = columns.end - columns.begin;
      b_.find(columns.begin, k, chunk);
      if (sizes_.a_block != 0) target.scales = a_scale_at(rows.begin, k - ks.begin);
      add_chunk(Backend{}, P{}, recipe_, chunk, target, Tile{tile_, plan_.tile});
      k += chunk.k_blocks * chunk.length;
    }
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

  float stack_sums_[stack_sums];
  uint8_t stack_codes_[P::b_is_packed ? 1 : stack_codes];
  Pe pe_;
  Sizes sizes_;
  MatmulRecipe recipe_;
  Plan plan_;
  float* sums_;
  float* tile_;
  float* a_scales_;
  Prepared prepared_;
  SideA<Backend, P, A> a_;
  SideB<Backend, B> b_;
};

/// The workspace starts with a float for each PE's amax.
template <class Backend, class P, class A, class B, class Sync>
[[gnu::noinline]] void walk_product(const A& a, const B& b, const Finisher& finisher, float* amax_d,
                                    float* workspace, Pe pe, Sync& sync) {
  const uint32_t amax =
      ProductWalk<Backend, P, A, B>(a, b, workspace + pe.count, pe).run(finisher, sync);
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
    walk_product<Backend, P>(a, b, Finisher{&epilogue, finish_erased<Backend, D>}, amax_d,
                             workspace, pe, sync);
  });
  return Status::ok;
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
