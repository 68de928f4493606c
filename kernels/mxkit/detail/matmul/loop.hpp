/// Matrix multiply: the loop nest. One PE sums each element of D, in rising k.
#pragma once

#include "mxkit/detail/matmul/row_map.hpp"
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
      // Up to so many rows of A, the plan is direct. Both of these are `constexpr`.
      { direct_rows(backend, recipe, sizes) } -> std::same_as<size_t>;
      { method_of(backend, linked, recipe, sizes, direct) } -> std::same_as<Method>;
      // Whether one vector has a lane for each of a panel's columns.
      { spans_panel(backend) } -> std::same_as<bool>;
      // Whether `add_chunk` takes these codes as lines.
      { reads_lines(backend, codes) } -> std::same_as<bool>;
      // Prepares some lines of A over some k, from element `at` on, with -0 beyond a line's end.
      prepare_codes(backend, linked, recipe, codes, range, range, a, at);
      // floats[i] = values[i] * the method's factor.
      prepare_values(backend, recipe, values, count, floats);
      // floats[i * a stride] = values[i * another].
      widen_span(backend, values, at, count, floats, at);
      // Whether so many of A's scales allow `add_chunk` its fastest loops.
      { are_fast_scales(backend, recipe, floats, count) } -> std::same_as<bool>;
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

template <class Backend, class D>
Finisher finisher_of(const Epilogue<D>& epilogue) {
  return {&epilogue, [](const void* erased, const float* sums, Range rows, Range columns) {
            return finish_sums(Backend{}, *static_cast<const Epilogue<D>*>(erased), sums, rows,
                               columns);
          }};
}

/// One PE's part in multiplying some rows of A by B.
template <class RowMap>
struct Job {
  Sizes sizes = {};
  RowMap a_rows = {};
  RowMap d_rows = {};
  float* room = nullptr;  ///< The workspace, without the PEs' floats for their amax.
  size_t room_floats = 0;
  Pe preparer = {};  ///< Its place among the PEs that use that room, and meet at the barrier.
  Pe sharer = {};    ///< Its place among those that share D.
};

/// It also settles the recipe's method.
template <class Backend, class P>
MXKIT_DETAIL_INLINE constexpr Plan choose_plan(MatmulRecipe& recipe, const Sizes& sizes,
                                               bool spans_panel, size_t room, size_t pe_count) {
  Plan plan;
  if (sizes.m > direct_rows(Backend{}, recipe, sizes) && sizes.k != 0) {
    recipe.method = method_of(Backend{}, P{}, recipe, sizes, false);
    plan = tiled_plan(sizes, recipe.method.arithmetic, room, pe_count);
  }
  if (plan.rows == 0) {
    recipe.method = method_of(Backend{}, P{}, recipe, sizes, true);
    plan = direct_plan(sizes, recipe.method.arithmetic, spans_panel, room, pe_count);
  }
  if (sizes.m > plan.rows && plan.span >= sizes.k) {
    const size_t bands = ceil_div(sizes.m, plan.rows);
    if (room_taken(plan, sizes, recipe.method.arithmetic, pe_count, bands) <= room)
      plan.bands = bands;
  }
  return plan;
}

/// The size at which `choose_plan` prepares all of A at once, or SIZE_MAX if no memory could.
template <class Backend, class A, class B>
constexpr size_t full_workspace_floats(const A& a, const B& b, unsigned pe_count) {
  using P = LinkedOperands<kind_of<A>, Linked{}, false>;
  const Sizes sizes = sizes_of(a, b);
  if (sizes.m == 0) return workspace_floats(sizes, pe_count);
  MatmulRecipe recipe = recipe_of(a, b);
  const Plan plan = choose_plan<Backend, P>(recipe, sizes, false, SIZE_MAX / span_unit, pe_count);
  const uint64_t room =
      room_taken(plan, sizes, recipe.method.arithmetic, pe_count, ceil_div(sizes.m, plan.rows));
  return static_cast<size_t>(
      lesser(greater(pe_count + room, workspace_floats(sizes, pe_count)), SIZE_MAX));
}

template <class Backend, class P, class A, class B, class RowMap>
class MatmulLoop {
 public:
  MXKIT_DETAIL_INLINE MatmulLoop(const A& a, const B& b, const Job<RowMap>& job)
      : job_(job),
        sizes_(job.sizes),
        weights_(b),
        recipe_(recipe_of(a, b)),
        plan_(choose_plan<Backend, P>(recipe_, sizes_, spans_panel(Backend{}), job.room_floats,
                                      job.preparer.count)),
        work_(job.room, sizes_, plan_, recipe_.method.arithmetic, job.preparer),
        a_(a, sizes_),
        b_(b, sizes_, work_.codes) {
    recipe_.b_table = &table_of<P::b>(b.scheme.format);
    recipe_.nibble_room = work_.nibble_room();
  }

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
  ///
  /// If the workspace holds all of A, every band is decoded at the start, before a single wait.
  template <class Sync>
  MXKIT_DETAIL_INLINE uint32_t run(const Finisher& finisher, Sync& sync) {
    const size_t panels = ceil_div(sizes_.n, panel_width);
    const size_t group_size = plan_.span >= sizes_.k ? panels : plan_.panels * job_.sharer.count;
    const bool holds_all_of_a = plan_.bands != 1;
    if (holds_all_of_a) {
      for (const Range band : Ranges{sizes_.m, plan_.rows}) {
        work_.move_to_band(band.begin, plan_.span);
        prepare_share_of_a(band, {0, sizes_.k});
      }
      sync();
    }
    uint32_t amax = 0;
    for (const Range band : Ranges{sizes_.m, plan_.rows}) {
      if (holds_all_of_a) work_.move_to_band(band.begin, plan_.span);
      for (const Range group : Ranges{panels, group_size}) {
        for (const Range span : Ranges{sizes_.k, plan_.span}) {
          if (!holds_all_of_a) {
            if (band.begin != 0 || group.begin != 0 || span.begin != 0) sync();
            prepare_share_of_a(band, span);
            sync();
          }
          review_scales_of_a(band, span);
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

  /// The PEs share the rows, or if those are too few, the span.
  [[gnu::noinline]] void prepare_share_of_a(Range band, Range span) const {
    const Pe pe = job_.preparer;
    const bool by_rows = band.size() >= pe.count;
    const Range mine = share(by_rows ? band.size() : ceil_div(span.size(), span_unit), pe);
    const Range down = by_rows ? mine : Range{0, band.size()};
    const size_t last = by_rows ? span.size() : lesser(mine.end * span_unit, span.size());
    for (size_t first = by_rows ? 0 : mine.begin * span_unit; first < last;) {
      const size_t end = lesser(first + work_.contiguous_from(first), last);
      const auto prepare_run = [&](Range lines, size_t done) MXKIT_DETAIL_INLINED {
        const size_t row = down.begin + done;
        const Patch patch{.lines = lines,
                          .ks = {span.begin + first, span.begin + end},
                          .element = work_.element_at(row, first),
                          .scales = sizes_.a_block == 0 ? nullptr : work_.a_scale_at(row, first)};
        a_.prepare(recipe_, patch, work_.a);
      };
      job_.a_rows.for_each_run({band.begin + down.begin, band.begin + down.end}, prepare_run);
      first = end;
    }
  }

  /// A whole band's scales lie side by side, and a shorter one's have gaps between the grains.
  void review_scales_of_a(Range band, Range span) {
    if (sizes_.a_block == 0) return;
    const size_t all = (span.size() >> sizes_.grain_log2()) * plan_.rows;
    const size_t count = band.size() == plan_.rows ? all : band.size();
    const size_t step = greater(count, plan_.rows);
    const float* const scales = work_.a_scale_at(0, 0);
    bool are_fast = true;
    for (size_t first = 0; are_fast && first < all; first += step)
      are_fast = are_fast_scales(Backend{}, recipe_, scales + first, count);
    work_.a.has_fast_scales = are_fast;
  }

  /// A PE's share does not depend on the span, so it finds its sums where it left them.
  template <class Visit>
  MXKIT_DETAIL_INLINE void for_each_panel_of_share(Range band, Range group, Visit visit) const {
    const size_t height = band.size();
    const Range mine = share(group.size() * height, job_.sharer);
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
  MXKIT_DETAIL_INLINE size_t multiply_chunk(const Panel& panel, Range span, size_t k) {
    const size_t offset = k - span.begin;
    const size_t in_a = lesser(span.end - k, work_.contiguous_from(offset));
    Chunk chunk = cut_chunk(k, lesser(lesser(in_a, plan_.depth), b_.reach(k)));
    chunk.columns = panel.columns.size();
    if constexpr (P::linked.b_may_have_tiles) {
      if (recipe_.b_scale_type == ScaleType::floats)
        b_tiles_.find(weights_, sizes_, panel.columns.begin, k, chunk);
    }
    b_.find(panel.columns.begin, k, chunk);
    const Target target{
        &work_.a,
        work_.element_at(panel.rows.begin, offset),
        sizes_.a_block == 0 ? row_of_ones.values : work_.a_scale_at(panel.rows.begin, offset),
        work_.a.grain_stride * (chunk.length >> sizes_.grain_log2()),
        panel.rows.size(),
        panel.sums};
    add_chunk(Backend{}, P{}, recipe_, chunk, target, work_.tile);
    return chunk.k_blocks * chunk.length;
  }

  /// Returns the bits of the amax of what it wrote.
  MXKIT_DETAIL_INLINE uint32_t write_d(const Finisher& finisher, Range band,
                                       const Panel& panel) const {
    // Without block scales there is one k-block, which no chunk has finished.
    if (sizes_.k_block == 0 && recipe_.method.unit != 1)
      multiply_span(Backend{}, panel.sums.totals, panel.sum_count(), recipe_.method.unit);
    uint32_t amax = 0;
    const auto write_run = [&](Range rows, size_t done) MXKIT_DETAIL_INLINED {
      const float* sums = panel.sums.totals + (done * panel_width);
      amax = greater(amax, finisher.finish(finisher.epilogue, sums, rows, panel.columns));
    };
    job_.d_rows.for_each_run({band.begin + panel.rows.begin, band.begin + panel.rows.end},
                             write_run);
    return amax;
  }

  /// The longest chunk from `k` on, of at most `limit`, whose k-blocks are evenly spaced in B.
  [[nodiscard]] Chunk cut_chunk(size_t k, size_t limit) const {
    const size_t k_block = sizes_.k_block;
    if (k_block == 0) return {.length = limit, .resumes = true, .finishes = false};
    if (sizes_.b_block > k_block) limit = lesser(limit, sizes_.b_block - (k % sizes_.b_block));
    if (sizes_.has_short_k_blocks())
      return {.k_blocks = limit >> sizes_.grain_log2(), .length = k_block};
    const size_t done = k % k_block;
    if (done == 0 && limit >= k_block) return {.k_blocks = limit / k_block, .length = k_block};
    const size_t length = lesser(limit, k_block - done);
    return {.length = length,
            .resumes = done != 0,
            .finishes = done + length == k_block || k + length == sizes_.k};
  }

  const Job<RowMap>& job_;
  Sizes sizes_;
  const B& weights_;
  MatmulRecipe recipe_;
  Plan plan_;
  Workspace<P::b_is_packed> work_;
  SideA<Backend, P, A> a_;
  SideB<Backend, B> b_;
  std::conditional_t<P::linked.b_may_have_tiles, ChunkTileScales<Backend>, std::nullptr_t> b_tiles_;
};

/// Writes the PE's share of D, and returns the bits of its amax.
template <class Backend, class P, class A, class B, class RowMap, class Sync>
[[gnu::noinline]] uint32_t run_job(const A& a, const B& b, const Job<RowMap>& job,
                                   const Finisher& finisher, Sync& sync) {
  return MatmulLoop<Backend, P, A, B, RowMap>(a, b, job).run(finisher, sync);
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
