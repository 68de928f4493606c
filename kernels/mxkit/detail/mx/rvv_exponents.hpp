/// RVV back end: the largest exponents of many bf16 blocks at once.
#pragma once

#include "mxkit/detail/rvv/amax.hpp"

namespace mxkit::detail::rvv {

/// `measure_eighths` for `groups` groups of 32, of which only the exponents matter: bytes fold at
/// half the cost.
MXKIT_DETAIL_INLINE void measure_fields(const Bf16* values, size_t count, size_t groups,
                                        uint8_t* fields) {
  // Two loads fill a vector of bytes, and the second overlaps the first's narrowing.
  const size_t half = U16<m8>::lanes();
  const auto fields_of = [](const Bf16* from, size_t low, size_t high) {
    const auto one = load_halves<m8>(from, low);
    const auto other = load_halves<m8>(from + low, high);
    return __riscv_vcreate_v_u8m4_u8m8(narrow(one, bf16_mantissa_bits, low),
                                       narrow(other, bf16_mantissa_bits, high));
  };
  const Bf16* from = values;
  uint8_t* to = fields;
  size_t left = count;
  for (; left >= 2 * half; left -= 2 * half, from += 2 * half, to += half / 4)
    store(to, fold<uint8_t, 3>(fields_of(from, half, half), half / 4), half / 4);
  if (left != 0) {
    const size_t low = lesser(half, left);
    const size_t items = ceil_div(left, 8);
    const auto bytes = zero_from<uint8_t>(fields_of(from, low, left - low), left, 8 * items);
    store(to, fold<uint8_t, 3>(bytes, items), items);
  }
  const size_t measured = ceil_div(count, 8);
  zero_bytes(Rvv{}, fields + measured, 1, (4 * groups) - measured);
}

/// `fold_eighths` for those fields, which lie at `maxima`. It returns how many groups got 0.
MXKIT_DETAIL_INLINE size_t fold_fields(size_t groups, uint16_t* maxima) {
  const auto* const fields = reinterpret_cast<uint8_t*>(maxima);
  size_t unsure = 0;
  for_each_step(groups, step_of<m4>(), [&](size_t first, size_t vl) {
    const auto largest = fold<uint8_t, 2>(Vec<uint8_t, m8>::load(fields + (4 * first), 4 * vl), vl);
    store(maxima + first, mul_widening(largest, 1 << bf16_mantissa_bits, vl), vl);
    unsure += __riscv_vcpop(equal(largest, 0, vl), vl);
  });
  return unsure;
}

/// `measure_groups` by exponents. Only a group of zeros may give 0, so each whose field is 0 takes
/// a second look. If they are too many for that to pay, it gives up and returns false.
inline bool measure_exponents(const Bf16* values, size_t count, size_t groups, uint16_t* maxima) {
  constexpr size_t group = 32;
  measure_fields(values, count, groups, reinterpret_cast<uint8_t*>(maxima));
  size_t unsure = fold_fields(groups, maxima);
  if (unsure > groups / 8) return false;
  for (size_t each = 0; unsure != 0 && each * group < count; ++each) {
    if (maxima[each] != 0) continue;
    maxima[each] =
        largest_magnitude<false>(values + (each * group), lesser(group, count - (each * group)));
    --unsure;
  }
  return true;
}

}  // namespace mxkit::detail::rvv
