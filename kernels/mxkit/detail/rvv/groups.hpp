/// RVV back end: stepping through groups of neighbouring elements, many groups at a time.
#pragma once

#include <utility>

#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

/// Calls `body(first, vl)` on whole steps, where `vl` is loop-invariant, and then on the rest.
template <class Body>
MXKIT_DETAIL_INLINE void whole_steps_then_rest(size_t count, size_t step, Body body) {
  size_t first = 0;
  if (step % 8 != 0) __builtin_unreachable();
  for (; first + step <= count; first += step) MXKIT_DETAIL_CALL body(first, step);
  if (first < count) MXKIT_DETAIL_CALL body(first, count - first);
}

/// Calls `write(work(read(vl), vl), vl)` on every step. Each read comes before the previous step's
/// write, so that an in-order core loads while it waits for that result.
template <class Read, class Work, class Write>
MXKIT_DETAIL_INLINE void read_ahead(size_t count, size_t step, Read read, Work work, Write write) {
  if (step % 8 != 0) __builtin_unreachable();
  auto loaded = read(lesser(step, count));
  const auto advance = [&](size_t vl, size_t next) {
    const auto result = work(loaded, vl);
    loaded = read(next);
    write(result, vl);
  };
  for (; count >= 2 * step; count -= step) MXKIT_DETAIL_CALL advance(step, step);
  while (count != 0) {
    const size_t vl = lesser(step, count);
    count -= vl;
    MXKIT_DETAIL_CALL advance(vl, count);
  }
}

/// The vector of `T` whose registers are `make(index)`.
template <class T, int Lmul, class Make>
MXKIT_DETAIL_INLINE auto from_registers(Make make) {
  if constexpr (Lmul == m1) {
    MXKIT_DETAIL_CALL return make(std::integral_constant<size_t, 0>());
  } else {
    const auto join = [&]<size_t... Index>(std::index_sequence<Index...>) {
      return Vec<T, Lmul>::joined(make(std::integral_constant<size_t, Index>())...);
    };
    MXKIT_DETAIL_CALL return join(std::make_index_sequence<size_t{1} << Lmul>());
  }
}

/// The bytes of `lanes` that fill a vector of LMUL `Lmul`, which may be a fraction.
template <int Lmul, class Bytes>
MXKIT_DETAIL_INLINE auto lowest_bytes(Bytes lanes) {
  if constexpr (Lmul >= m1) {
    return lanes;
  } else if constexpr (Lmul == mf2) {
    return __riscv_vlmul_trunc_u8mf2(lanes);
  } else {
    return __riscv_vlmul_trunc_u8mf4(lanes);
  }
}

/// `spread` of the bytes in one register. Widening a byte and multiplying it by 0x01010101 repeats
/// it four times.
template <int GroupLog2, int Lmul>
MXKIT_DETAIL_INLINE auto spread_by_widening(Vec<uint8_t, m1>::Type items) {
  if constexpr (GroupLog2 == 0) {
    return items;
  } else if constexpr (GroupLog2 == 1) {
    const size_t vl = Vec<uint16_t, Lmul>::lanes();
    return view<uint8_t>(mul(zero_extend(lowest_bytes<Lmul - 1>(items), vl), 0x0101, vl));
  } else {
    const size_t vl = Vec<uint32_t, Lmul>::lanes();
    const auto fewer = spread_by_widening<GroupLog2 - 2, greater(Lmul - 2, m1)>(items);
    return view<uint8_t>(
        mul(__riscv_vzext_vf4(lowest_bytes<Lmul - 2>(fewer), vl), 0x0101'0101U, vl));
  }
}

/// `items[lane >> GroupLog2]` in every lane of a step. It reads, and ignores, up to `spread_slack`
/// further items.
///
/// It gathers a register at a time, because the cost of `vrgather` grows with the square of LMUL.
/// Where a register lies within one group, a scalar index halves that cost again. Where it does
/// not, a gather may take a cycle for each lane, which several registers of bytes can avoid.
template <int GroupLog2, int Lmul, class T>
MXKIT_DETAIL_INLINE auto spread(const T* items) {
  using Register = Vec<T, m1>;
  const size_t vl = lesser(Register::lanes(), most_lanes);
  const auto table = Register::load(items, lesser(vl, spread_slack));
  if (vl <= size_t{1} << GroupLog2) {
    return from_registers<T, Lmul>(
        [&](size_t index) { return gather(table, (index * vl) >> GroupLog2, vl); });
  }
  if constexpr (sizeof(T) == 1 && Lmul > m1) {
    return spread_by_widening<GroupLog2, Lmul>(table);
  } else {
    auto numbers = Register::undefined();
    if constexpr (sizeof(T) == 1) {
      numbers = narrow(U16<m2>::iota(vl), GroupLog2, vl);
    } else {
      numbers = shift_right(Register::iota(vl), GroupLog2, vl);
    }
    return from_registers<T, Lmul>([&](size_t index) {
      return gather(table, add(numbers, static_cast<T>((index * vl) >> GroupLog2), vl), vl);
    });
  }
}

}  // namespace mxkit::detail::rvv
