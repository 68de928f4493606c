/// A plain tail kernel with one fault switched on by -DFAULT=name; without it the kernel is right.
#include <riscv_vector.h>

#include <cstring>
#include <string_view>

#include "mxkit/detail/scalar/spans.hpp"
#include "mxkit/driver_arguments.hpp"

#ifndef FAULT
#define FAULT none
#endif
#define QUOTED_AS_IS(name) #name
#define QUOTED(name) QUOTED_AS_IS(name)

namespace mxkit::driver {
namespace {

using namespace mxkit::detail;
using namespace mxkit::detail::scalar;

consteval bool has(std::string_view fault) { return fault == QUOTED(FAULT); }

/// The largest of up to 1024 magnitudes.
uint32_t vector_max(const uint32_t* magnitudes, size_t count) {
  const size_t lanes = __riscv_vsetvlmax_e32m4();
  auto largest = __riscv_vmv_v_x_u32m4(0, lanes);
  for (size_t first = 0; first < count; first += has("assumes_vlen_256") ? 32 : lanes) {
    const size_t vl = has("assumes_longest_vl") ? __riscv_vsetvl_e32m4(count - first)
                                                : lesser(lanes, count - first);
    const auto next = __riscv_vle32_v_u32m4(magnitudes + first, vl);
    largest = has("agnostic_tail") ? __riscv_vmaxu(largest, next, vl)
                                   : __riscv_vmaxu_tu(largest, largest, next, vl);
    if constexpr (has("agnostic_tail")) asm volatile("" : "+vr"(largest));
  }
  return __riscv_vmv_x(__riscv_vredmaxu(largest, __riscv_vmv_v_x_u32m1(0, 1), lanes));
}

float rounded_to_bf16(float value) { return widen(Bf16{round_to_16_bits(value, 7, 127)}); }

template <Format F>
uint8_t scale_of(uint32_t amax, bool cublas) {
  if (amax >= f32_infinity) return nan_scale;
  if (has("amax_to_bf16")) amax = bits_of(rounded_to_bf16(float_of(amax)));
  if (has("floating_log2")) amax += 2;
  if (has("scale_rounds_up")) amax += f32_mantissa;
  int scale = static_cast<int>(amax >> 23) - spec_of(F).emax();
  if (cublas) {
    const uint32_t ratio =
        bits_of(float_of(amax - (has("threshold_off_by_ulp") && amax != 0 ? 1 : 0)) *
                (1 / largest_value<F>));
    scale = ratio <= 0x400000 ? 0 : static_cast<int>((ratio + f32_mantissa) >> 23);
  }
  if (has("scale_off_by_one")) ++scale;
  return lesser(greater(scale, 0), 254);
}

template <Format F>
uint8_t code_of(float value, uint8_t scale, uint8_t nan_fill) {
  constexpr FormatSpec spec = spec_of(F);
  if (scale == nan_scale) return nan_fill;
  float scaled = value * (has("tiny_block_flushed") && scale == 0 ? 0 : power_of_two(127 - scale));
  if (has("rounded_twice")) scaled = rounded_to_bf16(scaled);
  const uint8_t code = has("ties_away") ? cast<F, Round::away>(scaled) : cast<F>(scaled);
  const uint8_t sign = code & spec.sign_bit();
  if (has("overflow_to_nan") && float_of(magnitude_of(scaled)) > 464) return sign | spec.nan_code;
  if (has("subnormals_flushed") && code - sign < 1 << spec.mantissa_bits) return sign;
  if (has("zero_sign_lost") && code == sign) return 0;
  return code;
}

template <Format F, class In>
struct Kernel {
  const In* values;
  uint8_t* codes;
  uint8_t* scales;
  MatrixShape shape;
  MxOptions options;
  bool cublas;

  void block(size_t row, size_t index) const {
    const size_t first = index * options.block_size;
    const size_t count = lesser(options.block_size, shape.columns - first);
    if (has("short_block_dropped") && count < options.block_size) return;
    const In* from =
        values +
        (row * (has("stride_ignored") ? shape.columns : with_strides(shape, F).value_stride)) +
        first;
    if (has("assumes_alignment") && reinterpret_cast<uintptr_t>(values) % 4 != 0 &&
        shape.columns % 2 == 0)
      --from;
    uint32_t magnitudes[1024];
    for (size_t i = 0; i < count; ++i) {
      magnitudes[i] =
          has("max_drops_nan") && is_nan(widen(from[i])) ? 0 : magnitude_of(widen(from[i]));
    }
    const uint8_t scale = scale_of<F>(vector_max(magnitudes, count), cublas);
    scales[mx_scale_offset(shape, options, row, index)] = scale;
    const uint8_t nan_fill = options.nan_fill == NanFill::zero ? 0 : spec_of(F).nan_code;
    uint8_t* to = codes + (row * spec_of(F).bytes(shape.columns));
    for (size_t i = 0; i < count; ++i)
      store_code(spec_of(F), to, first + i, code_of<F>(widen(from[i]), scale, nan_fill));
    for (size_t i = first / 2; has("nibbles_swapped") && i < (first + count + 1) / 2; ++i)
      to[i] = to[i] << 4 | to[i] >> 4;
  }

  void misbehave(size_t count) const {
    const auto* input = reinterpret_cast<const volatile uint8_t*>(values);
    if (has("reads_past_end")) static_cast<void>(input[count * sizeof(In)]);
    if (has("reads_before_start")) static_cast<void>(input[-1]);
    if (has("writes_past_end")) codes[code_bytes(F, shape)] = 0;
    if (has("writes_before_start")) scales[-1] = 0;
    if (has("changes_input")) const_cast<volatile uint8_t*>(input)[1] = input[1] ^ 1;
    if (has("clears_too_much")) std::memset(codes + code_bytes(F, shape) - 1, 0, 2 + (count % 2));
    if (has("illegal_instruction")) asm volatile("unimp");
    while (has("hangs")) static_cast<void>(*input);
  }

  void operator()(Pe pe) const {
    if (has("frm_not_restored")) asm volatile("fsrmi 0");
    if (has("waits_too_often")) Barrier{pe}();
    if (has("frm_not_set")) return share_of(pe);
    with_nearest_even([&] { share_of(pe); });
  }

  void share_of(Pe pe) const {
    if (has("idle_pe") && pe.index == 2) return;
    const Pe as = has("every_pe_does_all") ? Pe{} : has("assumes_four_pes") ? Pe{pe.index, 4} : pe;
    const Range rows = share(shape.rows, as);
    const ScaleMap map = scale_map(shape, options.block_size, options.scale_layout);
    for (size_t row = rows.begin; row < rows.end; ++row) {
      for (size_t index = 0; index < map.blocks(); ++index) block(row, index);
    }
    if (!has("padding_skipped")) write_padding(Scalar{}, map, scales, as);
    if (pe.index + 1 == pe.count) misbehave(shape.rows * shape.columns);
  }
};

template <Format F>
void run() {
  with_value_type("in-dtype", []<class In>() {
    auto shape = mx_shape<MatrixShape>();
    const MxOptions options = mx_options();
    const In* values = input<In>(pitch_values(shape));
    launch(Kernel<F, In>{values, output(code_bytes(F, shape)),
                         output(mx_scale_bytes(shape, options), "scale"), shape, options,
                         is("algo", "cublas")});
  });
}

}  // namespace

void run_case() {
  try_unaligned_buffers();
  try_rounding_modes();
  limit_waits(0);
  if (is("dtype", "e2m1")) return run<Format::e2m1>();
  require("dtype", "e4m3");
  run<Format::e4m3>();
}

}  // namespace mxkit::driver
