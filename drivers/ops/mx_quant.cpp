/// One TYPE of `mx-quant`: a direction, a rule and a width, for every input type and legal format.
#include "mxkit/driver_arguments.hpp"
#include "mxkit/mx_quantize.hpp"

namespace mxkit::driver {
namespace {

enum class Direction : std::uint8_t { tail, nontail };
constexpr Rule rule = Rule::MXKIT_TYPE_algo;

/// An integer format has TYPEs of its own, whose rows name it.
constexpr bool has_format(Format format) {
#ifdef MXKIT_TYPE_dtype
  return format == Format::MXKIT_TYPE_dtype;
#else
  return mxkit::detail::spec_of(format).bits == MXKIT_TYPE_bits && !mxkit::detail::is_int8(format);
#endif
}

template <Direction D, class In, Format F, Round M>
void quantize() {
  auto shape = mx_shape<std::conditional_t<D == Direction::tail, MatrixShape, NonTailShape>>();
  const MxOptions options = mx_options();
  const In* values = input<In>(pitch_values(shape));
  std::uint8_t* codes = output(pitch_codes(shape, F));
  std::uint8_t* scales = output(mx_scale_bytes(shape, options), "scale");
  launch([&](Pe pe) {
    if constexpr (D == Direction::tail) {
      return mx_quantize_tail<F, rule, M>(values, codes, scales, shape, options, pe);
    } else {
      return mx_quantize_nontail<F, rule, M>(values, codes, scales, shape, options, pe);
    }
  });
}

}  // namespace

void run_case() {
  require("op", "mx-quant");
  try_unaligned_buffers();
  try_rounding_modes();
  if (choice<Rule>("algo") != rule) refuse("algo");
  with_choice<Format>("dtype", []<Format F>() {
    with_choice<Round>("round", []<Round M>() {
      if constexpr (has_format(F) && supports_mx(F, rule, M)) {
        with_value_type("in-dtype",
                        []<class In>() { quantize<Direction::MXKIT_TYPE_kernel, In, F, M>(); });
      } else {
        refuse(has_format(F) && supports_mx(F, rule) ? "round" : "dtype");
      }
    });
  });
}

}  // namespace mxkit::driver
