/// One call of `grouped_matmul`: its checks, and the loop nest for each expert in turn.
///
/// Each PE prepares a group's rows for itself, in its own part of the workspace. It therefore goes
/// on to the next expert without waiting, however few rows each one has.
#pragma once

#include <utility>

#include "mxkit/detail/matmul/call.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

constexpr size_t grouped_workspace_floats(const Sizes& sizes, unsigned pe_count) {
  return pe_count * workspace_floats(sizes, 1);
}

/// The experts as an array of views. The C interface has another type, which makes them as needed.
template <class B>
struct ExpertViews {
  const B* all;

  const B& operator[](size_t expert) const { return all[expert]; }
};

inline size_t position_count(const Groups& groups) {
  return groups.count == 0 ? 0 : groups.ends[groups.count - 1];
}

/// Calls `visit(expert, positions)` on each group that is not empty, until one gives a fault.
template <class Visit>
Status for_each_group(const Groups& groups, Visit visit) {
  for (size_t expert = 0, begin = 0; expert < groups.count; begin = groups.ends[expert++]) {
    if (groups.ends[expert] < begin) return Status::bad_option;
    if (groups.ends[expert] == begin) continue;
    const Status status = visit(expert, Range{begin, groups.ends[expert]});
    if (status != Status::ok) return status;
  }
  return Status::ok;
}

inline bool are_below(const uint32_t* rows, size_t count, size_t limit) {
  for (size_t i = 0; i < count; ++i) {
    if (rows[i] >= limit) return false;
  }
  return true;
}

/// It marks the rows that it has seen, in one window of row numbers at a time.
inline bool are_distinct(const uint32_t* rows, size_t count) {
  constexpr size_t window = 2048;
  for (uint64_t first = 0, next = 0; next != UINT64_MAX; first = next) {
    uint32_t seen[window / 32] = {};
    next = UINT64_MAX;
    for (size_t i = 0; i < count; ++i) {
      if (rows[i] >= first + window) next = lesser(next, rows[i]);
      if (rows[i] < first || rows[i] >= first + window) continue;
      uint32_t& word = seen[(rows[i] - first) / 32];
      const uint32_t bit = uint32_t{1} << ((rows[i] - first) % 32);
      if ((word & bit) != 0) return false;
      word |= bit;
    }
  }
  return true;
}

[[gnu::noinline]] inline bool has_valid_rows(const Groups& groups, size_t rows_of_a) {
  const size_t count = position_count(groups);
  if (groups.a_rows == nullptr ? count != rows_of_a : !are_below(groups.a_rows, count, rows_of_a))
    return false;
  if (groups.d_rows == nullptr) return true;
  return are_below(groups.d_rows, count, groups.d_row_count) && are_distinct(groups.d_rows, count);
}

constexpr bool are_alike(const auto& one, const auto& other) {
  return lines_of(one) == lines_of(other) && k_of(one) == k_of(other) &&
         one.scheme.scaling == other.scheme.scaling && one.scheme.format == other.scheme.format &&
         block_of(one) == block_of(other);
}

/// It also settles D's rows and the workspace's size.
template <class A, class Experts>
[[gnu::noinline]] Status check_groups(const A& a, Experts experts, const Groups& groups, Pe pe,
                                      Results& results) {
  if (groups.count != 0 && (experts.all == nullptr || groups.ends == nullptr))
    return Status::bad_option;
  Status status = check_operand(a, pe);
  if (status != Status::ok) return status;
  if (!has_valid_rows(groups, lines_of(a))) return Status::bad_option;
  results.rows = groups.d_rows != nullptr ? groups.d_row_count : position_count(groups);
  status = for_each_group(groups, [&](size_t expert, Range) {
    const auto& b = experts[expert];
    const Status of_operands = check_operands(a, b, pe);
    if (of_operands != Status::ok) return of_operands;
    if (!are_alike(b, experts[0])) return Status::bad_option;
    if (lines_of(b) == 0) return Status::ok;
    results.workspace_floats =
        given_floats(*results.options, grouped_workspace_floats(sizes_of(a, b), pe.count));
    return check_results(a, b, results);
  });
  if (status != Status::ok || results.workspace_floats == 0) return status;
  return check_apart<3>([&]() MXKIT_DETAIL_INLINED {
    return Regions{values_at(results.d, results.shape(lines_of(experts[0])), results.d_bytes),
                   array_at(results.amax_d),
                   array_at(results.workspace, results.workspace_floats),
                   array_at(experts.all, groups.count),
                   array_at(groups.ends, groups.count),
                   array_at(groups.a_rows, position_count(groups)),
                   array_at(groups.d_rows, position_count(groups))};
  });
}

template <class Backend, Linked L, class A, class Experts, class D, class Sync>
Status multiply_groups(const A& a, Experts experts, const Groups& groups,
                       const MatmulOptions& options, const AddendOf<D>* c, D* d, float* amax_d,
                       float* workspace, Pe pe, Sync& sync) {
  using B = std::remove_cvref_t<decltype(experts[0])>;
  using P = LinkedOperands<kind_of<A>, L, std::is_same_v<B, PackedView>>;
  static_assert(Multiplies<Backend, D, P>);
  if (!can_sync<Sync>(pe)) return Status::bad_pe;
  Results results{&options, c, d, sizeof *c, sizeof *d, 0, groups.count, amax_d, workspace, 0};
  const Status status = check_groups(a, experts, groups, pe, results);
  if (status != Status::ok || position_count(groups) == 0 || lines_of(experts[0]) == 0)
    return status;

  const size_t n = lines_of(experts[0]);
  const size_t own_floats = (results.workspace_floats / pe.count) - 1;
  Job<GroupRows> job{.sizes = sizes_of(a, experts[0]),
                     .room = workspace + pe.count + (pe.index * own_floats),
                     .room_floats = own_floats,
                     .sharer = pe};
  uint32_t amax = 0;
  const auto multiply_group = [&](size_t expert, Range positions) {
    const size_t pieces = positions.size() * ceil_div(n, panel_width);
    if (job.sharer.index < pieces) {
      job.sizes.m = positions.size();
      job.a_rows = {groups.a_rows, positions.begin};
      job.d_rows = {groups.d_rows, positions.begin};
      const B& b = experts[expert];
      Epilogue<D> epilogue = epilogue_of(a, b, options, c, d);
      if (options.bias != nullptr) epilogue.bias += expert * n;
      NoSync alone;
      amax = greater(amax, run_job<Backend, P>(a, b, job, finisher_of<Backend>(epilogue), alone));
    }
    // The first PEs get the pieces that are left over, so those that just had one go last.
    const auto left_over = static_cast<unsigned>(pieces % pe.count);
    job.sharer.index = (job.sharer.index + pe.count - left_over) % pe.count;
    return Status::ok;
  };
  with_nearest_even([&] {
    static_cast<void>(for_each_group(groups, multiply_group));
    publish_amax(amax, amax_d, workspace, pe, sync);
  });
  return Status::ok;
}

/// `multiply_groups` that links only the loops for two schemes.
template <class Backend, FixedScheme OfA, FixedScheme OfB, class Experts, class... Rest>
Status multiply_fixed_groups(const QuantizedView& a, Experts experts, const Groups& groups,
                             Rest&&... rest) {
  static_assert(is_scheme(OfA) && is_scheme(OfB), "mxkit: the scaling does not have that Format");
  const bool has_experts = experts.all != nullptr && groups.count != 0;
  if (!has_scheme(a.scheme, OfA) || (has_experts && !has_scheme(experts[0].scheme, OfB)))
    return Status::bad_option;
  return multiply_groups<Backend, linked_for(OfA, OfB)>(a, experts, groups,
                                                        std::forward<Rest>(rest)...);
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
