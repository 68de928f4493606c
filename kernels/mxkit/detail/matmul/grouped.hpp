/// One call of `grouped_matmul`: its checks, and the loop nest for each expert in turn.
///
/// Each PE prepares a group's rows for itself, in its own part of the workspace. It therefore goes
/// on to the next expert without waiting, however few rows each one has.
#pragma once

#include <utility>

#include "mxkit/detail/matmul/call.hpp"
#include "mxkit/detail/matmul/groups.hpp"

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

constexpr bool are_alike(const auto& one, const auto& other) {
  return lines_of(one) == lines_of(other) && k_of(one) == k_of(other) &&
         one.scheme.scaling == other.scheme.scaling && one.scheme.format == other.scheme.format &&
         block_of(one) == block_of(other);
}

/// Whether the call's outputs lie apart from some more of what it reads.
template <class... Inputs>
MXKIT_DETAIL_INLINE Status check_apart_from(const Results& results, size_t n,
                                            const Inputs&... inputs) {
  return check_apart<3>([&]() MXKIT_DETAIL_INLINED {
    return Regions{values_at(results.d, results.shape(n), results.d_bytes),
                   array_at(results.amax_d), array_at(results.workspace, results.workspace_floats),
                   inputs...};
  });
}

/// It also settles D's rows and the workspace's size, which stays 0 if there is no work. What all
/// experts have in common is checked with the first that has rows.
template <class A, class Experts>
[[gnu::noinline]] Status check_groups(const A& a, Experts experts, const Groups& groups, Pe pe,
                                      Results& results) {
  Status status = check_operand(a, pe);
  if (status != Status::ok) return status;
  if (!is_valid(groups, lines_of(a)) || (groups.count != 0 && experts.all == nullptr))
    return Status::bad_option;
  const size_t positions = position_count(groups);
  if (positions == 0) return status;
  results.rows = rows_of_d(groups);
  const auto& model = experts[first_with_rows(groups)];
  const size_t n = lines_of(model);
  const auto check_expert = [&](const auto& b, bool is_first) {
    const Status of_operands = is_first ? check_operands(a, b, pe) : check_operand(b, pe);
    if (of_operands != Status::ok) return of_operands;
    if (!are_alike(b, model)) return Status::bad_option;
    if (n == 0) return Status::ok;
    if (!is_first) return check_apart_from(results, n, elements_at(b), scales_at(b));
    results.workspace_floats =
        given_floats(*results.options, grouped_workspace_floats(sizes_of(a, b), pe.count));
    return check_results(a, b, results);
  };
  for_each_group(groups, [&](size_t expert, Range group) {
    if (status == Status::ok) status = check_expert(experts[expert], group.begin == 0);
  });
  if (status != Status::ok || n == 0) return status;
  return check_apart_from(results, n, array_at(experts.all, groups.count),
                          array_at(groups.ends, groups.count), array_at(groups.a_rows, positions),
                          array_at(groups.d_rows, positions));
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
  if (status != Status::ok) return status;
  if (results.workspace_floats == 0) {
    // Nothing is routed here, or the experts have no columns.
    sync();
    if (pe.index == 0 && amax_d != nullptr) *amax_d = 0;
    sync();
    return status;
  }

  const B& model = experts[first_with_rows(groups)];
  const size_t n = lines_of(model);
  const size_t own_floats = (results.workspace_floats / pe.count) - 1;
  Job<GroupRows> job{.sizes = sizes_of(a, model),
                     .room = workspace + pe.count + (pe.index * own_floats),
                     .room_floats = own_floats};
  GroupSharing sharing(groups, n, pe);
  uint32_t amax = 0;
  const auto multiply_group = [&](size_t expert, Range positions) {
    const std::optional<Pe> sharer = sharing.next(positions.size());
    if (!sharer) return;
    job.sharer = *sharer;
    job.sizes.m = positions.size();
    job.a_rows = {groups.a_rows, positions.begin};
    job.d_rows = {groups.d_rows, positions.begin};
    const B& b = experts[expert];
    Epilogue<D> epilogue = epilogue_of(a, b, options, c, d);
    if (options.bias != nullptr) epilogue.bias += expert * n;
    NoSync alone;
    amax = greater(amax, run_job<Backend, P>(a, b, job, finisher_of<Backend>(epilogue), alone));
  };
  with_nearest_even([&] {
    for_each_group(groups, multiply_group);
    publish_amax(amax, amax_d, workspace, pe, sync);
  });
  return Status::ok;
}

/// `multiply_groups` that links only the loops for two schemes.
template <class Backend, FixedScheme OfA, FixedScheme OfB, class Experts, class... Rest>
Status multiply_fixed_groups(const QuantizedView& a, Experts experts, const Groups& groups,
                             Rest&&... rest) {
  static_assert(is_scheme(OfA) && is_scheme(OfB), "mxkit: the scaling does not have that Format");
  const bool is_routed =
      experts.all != nullptr && groups.ends != nullptr && position_count(groups) != 0;
  if (!has_scheme(a.scheme, OfA) ||
      (is_routed && !has_scheme(experts[first_with_rows(groups)].scheme, OfB)))
    return Status::bad_option;
  return multiply_groups<Backend, linked_for(OfA, OfB)>(a, experts, groups,
                                                        std::forward<Rest>(rest)...);
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
