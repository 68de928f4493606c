/// The C interface's functions for matrix multiplies. They check their arguments, and hand them to
/// a kernel.
#include "mxkit/c/layouts.hpp"
#include "mxkit/grouped_matmul.hpp"
#include "mxkit/matmul.hpp"

using namespace mxkit;
using namespace mxkit::detail::c;

namespace {

Status check_operands(const mxkit_layout* a, const mxkit_layout* b) {
  Status status = check_layout(a);
  if (status == Status::ok) status = check_layout(b);
  if (status != Status::ok) return status;
  return a->storage == MXKIT_PACKED || holds_values(*b) ? Status::bad_option : status;
}

bool have_a_workspace(const mxkit_layout* a, const mxkit_layout* b, unsigned pe_count) {
  return check_operands(a, b) == Status::ok &&
         detail::fits_memory(pe_count, detail::most_floats_a_pe, sizeof(float));
}

/// By its bits, since a caller's floating-point mode may take subnormals for zero.
bool is_zero(float value) { return (detail::bits_of(value) & detail::f32_magnitude) == 0; }

/// Fills in the factors that a caller may have left out, unless one of them has no safe default.
Status settle_factors(mxkit_matmul_options& options) {
  if (options.from_defaults != 0) return Status::ok;
  if (is_zero(options.scale_c)) options.scale_c = 1;
  if (is_zero(options.scale_d)) options.scale_d = 1;
  const bool drops_c = options.c != nullptr && is_zero(options.beta);
  return is_zero(options.alpha) || drops_c ? Status::bad_factor : Status::ok;
}

/// The checks that the plain and the grouped call share.
class Product {
 public:
  Product(const mxkit_tensor& a, const mxkit_matmul_options* options, mxkit_type d_type, void* d,
          float* workspace)
      : a_(a), d_type_(d_type), d_(d), workspace_(workspace) {
    if (options != nullptr) options_ = *options;
  }

  /// For operands whose layouts are legal. D has `rows`, and the call needs `least_floats`.
  Status check(const Suits& kernel, const mxkit_layout& b, size_t rows, size_t least_floats) {
    const mxkit_type a_type = holds_values(a_.layout) ? a_.layout.type : of_codes;
    const bool suits_kernel =
        a_type == kernel.a_type && (b.storage == MXKIT_PACKED) == kernel.b_is_packed;
    const mxkit_type c_type = detail::greater<int>(d_type_, MXKIT_BF16);
    const bool are_aligned = is_aligned(a_.data, a_.layout.type) && is_aligned(d_, d_type_) &&
                             is_aligned(options_.c, c_type) &&
                             are_aligned_floats(options_.bias, options_.amax_d, workspace_);
    const MatrixShape result{rows, detail::lines_of(view_of(b)), options_.stride};
    if (!suits_kernel || !are_aligned || !detail::is_addressable(result, bytes_of(c_type)) ||
        !detail::fits_memory(options_.workspace_floats, sizeof(float)))
      return Status::bad_option;
    of_d_ = detail::values_at(d_, result, bytes_of(d_type_));
    of_work_ =
        detail::array_at(workspace_, detail::greater(least_floats, options_.workspace_floats));
    const Status status = settle_factors(options_);
    return status == Status::ok ? check_pointers(a_) : status;
  }

  /// After `check`, for a tensor whose layout is legal.
  [[nodiscard]] Status check_pointers(const mxkit_tensor& tensor) const {
    return check_scales(tensor, of_d_, of_work_);
  }

  [[nodiscard]] MatmulCall call() const {
    return {operand_of(a_),
            {options_.alpha, options_.beta, options_.scale_c, options_.scale_d, options_.bias,
             options_.stride, options_.workspace_floats},
            options_.c,
            d_type_,
            d_,
            options_.amax_d,
            workspace_};
  }

 private:
  const mxkit_tensor& a_;
  mxkit_matmul_options options_ = MXKIT_MATMUL_DEFAULTS;
  mxkit_type d_type_;
  void* d_;
  float* workspace_;
  detail::Region of_d_;
  detail::Region of_work_;
};

}  // namespace

size_t mxkit_matmul_workspace_floats(const mxkit_layout* a, const mxkit_layout* b,
                                     unsigned pe_count) {
  if (!have_a_workspace(a, b, pe_count)) return 0;
  return matmul_workspace_floats(view_of(*a), view_of(*b), pe_count);
}

size_t mxkit_matmul_full_workspace_floats(const mxkit_layout* a, const mxkit_layout* b,
                                          unsigned pe_count) {
  if (!have_a_workspace(a, b, pe_count)) return 0;
  const size_t floats = matmul_full_workspace_floats(view_of(*a), view_of(*b), pe_count);
  return detail::fits_memory(floats, sizeof(float)) ? floats : 0;
}

size_t mxkit_grouped_matmul_workspace_floats(const mxkit_layout* a, const mxkit_layout* expert,
                                             unsigned pe_count) {
  if (!have_a_workspace(a, expert, pe_count)) return 0;
  return grouped_matmul_workspace_floats(view_of(*a), view_of(*expert), pe_count);
}

mxkit_status mxkit_matmul(const mxkit_matmul_kernel* kernel, const mxkit_tensor* a,
                          const mxkit_tensor* b, const mxkit_matmul_options* options,
                          mxkit_type d_type, void* d, float* workspace, const mxkit_pe* pe) {
  if (kernel == nullptr || a == nullptr || b == nullptr) return MXKIT_BAD_OPTION;
  Status status = check_operands(&a->layout, &b->layout);
  if (status != Status::ok) return in_c(status);
  const Caller caller = caller_of(pe);
  if (!caller.can_sync()) return MXKIT_BAD_PE;
  Product product(*a, options, d_type, d, workspace);
  status = product.check(kernel->suits, b->layout, detail::lines_of(view_of(a->layout)),
                         mxkit_matmul_workspace_floats(&a->layout, &b->layout, caller.pe.count));
  if (status == Status::ok) status = product.check_pointers(*b);
  return in_c(status == Status::ok ? kernel->multiply(product.call(), *b, caller) : status);
}

mxkit_status mxkit_grouped_matmul(const mxkit_grouped_kernel* kernel, const mxkit_tensor* a,
                                  const mxkit_tensor* experts, const mxkit_groups* groups,
                                  const mxkit_matmul_options* options, mxkit_type d_type, void* d,
                                  float* workspace, const mxkit_pe* pe) {
  if (kernel == nullptr || a == nullptr || experts == nullptr || groups == nullptr ||
      groups->ends == nullptr || groups->count == 0 ||
      !detail::fits_memory(groups->count, sizeof *experts) ||
      !are_aligned_floats(groups->ends, groups->a_rows, groups->d_rows))
    return MXKIT_BAD_OPTION;
  const Groups own{groups->ends, groups->count, groups->a_rows, groups->d_rows,
                   groups->d_row_count};
  // If no expert has rows, the first one's layout still says what the call is.
  const mxkit_layout& model = experts[detail::first_with_rows(own) % own.count].layout;
  Status status = check_operands(&a->layout, &model);
  if (status != Status::ok) return in_c(status);
  const Caller caller = caller_of(pe);
  if (!caller.can_sync()) return MXKIT_BAD_PE;
  Product product(*a, options, d_type, d, workspace);
  status =
      product.check(kernel->suits, model, detail::rows_of_d(own),
                    mxkit_grouped_matmul_workspace_floats(&a->layout, &model, caller.pe.count));
  detail::for_each_group(own, [&](size_t expert, detail::Range) {
    const mxkit_tensor& b = experts[expert];
    if (status == Status::ok) status = check_layout(&b.layout);
    if (status == Status::ok && (b.layout.storage == MXKIT_PACKED) != kernel->suits.b_is_packed)
      status = Status::bad_option;
    if (status == Status::ok) status = product.check_pointers(b);
  });
  return in_c(status == Status::ok ? kernel->multiply(product.call(), experts, own, caller)
                                   : status);
}
