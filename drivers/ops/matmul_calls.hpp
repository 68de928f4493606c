/// The plain and the grouped call of a `matmul` case. Each has its weights and its workspace.
///
/// A run with checks also makes the call in ways that change no result. Which way follows from the
/// number of PEs, so that a case's runs meet them all and a failure can be repeated.
#pragma once

#include "matmul_operands.hpp"
#include "mxkit/grouped_matmul.hpp"
#include "mxkit/matmul.hpp"

namespace mxkit::driver {

inline bool varies_call() { return is("checks", "on") && pe_count() > 1; }

/// On an even number of PEs its workspace holds all of A. On an odd number, with an odd number of
/// rows, the size is halfway to that.
template <class B>
class PlainCall {
 public:
  template <class A>
  explicit PlainCall(const A& a)
      : b_(with_tensor_scale(read_weights<B>(1).first, real("scale-b"))) {
    const std::size_t least = matmul_workspace_floats(a, b_, pe_count());
    if (varies_call()) {
      const std::size_t full = matmul_full_workspace_floats(a, b_, pe_count());
      if (pe_count() % 2 == 0) {
        workspace_floats = full;
        limit_waits(3);
      } else if (size_argument("m") % 2 == 1) {
        workspace_floats = least + ((full - least) / 2);
      }
    }
    workspace_ = scratch<float>(workspace_floats != 0 ? workspace_floats : least);
  }

  template <class A, class C, class D>
  Status operator()(const A& a, const MatmulOptions& options, const C* c, D* d, float* amax,
                    Pe pe) const {
    return matmul(a, b_, options, c, d, amax, workspace_, pe, Barrier{pe});
  }

  std::size_t bias_rows = 1;
  std::size_t workspace_floats = 0;  ///< As `MatmulOptions` has it.

 private:
  B b_;
  float* workspace_;
};

/// Each group's own rows in another order: a third of them as one run, the next third backwards,
/// and then the first third.
inline const std::uint32_t* shuffled_rows(const Groups& groups, std::size_t count) {
  auto* rows = scratch<std::uint32_t>(count);
  std::uint32_t* next = rows;
  for (std::uint32_t expert = 0, begin = 0; expert < groups.count; begin = groups.ends[expert++]) {
    const std::uint32_t end = groups.ends[expert];
    if (end < begin || end > count) refuse("experts");
    const std::uint32_t third = (end - begin + 1) / 3;
    for (std::uint32_t row = end - third; row != end; ++row) *next++ = row;
    for (std::uint32_t row = end - third; row != begin + third; --row) *next++ = row - 1;
    for (std::uint32_t row = begin; row != begin + third; ++row) *next++ = row;
  }
  return rows;
}

/// On an odd number of PEs it has lists of rows, and on an even number a larger workspace.
template <class B>
class GroupedCall {
 public:
  template <class A>
  explicit GroupedCall(const A& a) : bias_rows(size_argument("experts")) {
    const std::size_t count = bias_rows;
    const Stack<B> weights = read_weights<B>(count);
    const auto* scales = input<float>(count, "b_tensor_scale");
    experts_ = scratch<B>(count);
    for (std::size_t expert = 0; expert < count; ++expert)
      experts_[expert] = with_tensor_scale(weights[expert], scales[expert]);
    groups_ = {input<std::uint32_t>(count, "group_ends"), count};
    const std::size_t least = grouped_matmul_workspace_floats(a, weights.first, pe_count());
    if (varies_call() && pe_count() % 2 == 1) {
      groups_.d_row_count = size_argument("m");
      groups_.a_rows = groups_.d_rows = shuffled_rows(groups_, groups_.d_row_count);
    } else if (varies_call()) {
      workspace_floats = (3 * least) + 1;
    }
    workspace_ = scratch<float>(workspace_floats != 0 ? workspace_floats : least);
    limit_waits(2);
  }

  template <class A, class C, class D>
  Status operator()(const A& a, const MatmulOptions& options, const C* c, D* d, float* amax,
                    Pe pe) const {
    return grouped_matmul(a, experts_, groups_, options, c, d, amax, workspace_, pe, Barrier{pe});
  }

  std::size_t bias_rows;
  std::size_t workspace_floats = 0;

 private:
  B* experts_;
  Groups groups_;
  float* workspace_;
};

}  // namespace mxkit::driver
