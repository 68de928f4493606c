/// A thin layer over the RVV intrinsics: vector types by element and LMUL, and plain names.
/// It uses nothing beyond Zve32f, and its integers nothing beyond Zve32x. Callers never pass a `vl`
/// above VLMAX, for which hardware may choose any of several lengths.
#pragma once

#if !defined(__riscv_v_intrinsic) || __riscv_v_intrinsic < 12000
#error "mxkit: needs the RVV 1.0 intrinsics of clang 19 or GCC 14; or define MXKIT_SCALAR"
#endif
#include <riscv_vector.h>

#include "mxkit/detail/scalar/spans.hpp"

/// What a loop in assembly clobbers: the vector state from v8 on, or all of it.
#define MXKIT_DETAIL_UPPER_VECTORS                                                                 \
  "vl", "vtype", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", \
      "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31"
#define MXKIT_DETAIL_ALL_VECTORS \
  "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", MXKIT_DETAIL_UPPER_VECTORS

/// Vectors go through memory around a call, so a lambda that takes or captures them must be
/// inlined. Clang can be told so at its `CALL`, and GCC only at its `LOOP`: a function that is
/// kept out of line, so that it has the registers to itself.
///
/// A loop that fills the registers at m8 takes `crowded_width`, as GCC's allocator would spill.
#ifdef __clang__
#define MXKIT_DETAIL_CROWDED_WIDTH m8
#define MXKIT_DETAIL_CALL [[clang::always_inline]]
#define MXKIT_DETAIL_LOOP [[gnu::noinline]]
#else
#define MXKIT_DETAIL_CROWDED_WIDTH m4
#define MXKIT_DETAIL_CALL
#define MXKIT_DETAIL_LOOP [[gnu::noinline, gnu::flatten]]
#endif

namespace mxkit::detail::rvv {

/// LMUL as a base-2 logarithm, so that widening adds one.
inline constexpr int mf4 = -2, mf2 = -1, m1 = 0, m2 = 1, m4 = 2, m8 = 3;

inline constexpr int crowded_width = MXKIT_DETAIL_CROWDED_WIDTH;

template <class T, int Lmul>
struct Vec;
template <class V>
inline constexpr int lmul_of = 0;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MXKIT_DETAIL_VEC(T, name, letter, width, lmul)                                         \
  template <>                                                                                  \
  inline constexpr int lmul_of<v##name##width##lmul##_t> = lmul;                               \
  template <>                                                                                  \
  struct Vec<T, lmul> {                                                                        \
    using Type = v##name##width##lmul##_t;                                                     \
    static size_t lanes() { return __riscv_vsetvlmax_e##width##lmul(); }                       \
    static Type splat(T value, size_t vl) { return MXKIT_DETAIL_SPLAT_##letter(width, lmul); } \
    static Type load(const T* from, size_t vl) {                                               \
      return __riscv_vle##width##_v_##letter##width##lmul(from, vl);                           \
    }                                                                                          \
    static Type load(const T* from, size_t stride, size_t vl) {                                \
      const auto bytes = static_cast<std::ptrdiff_t>(stride * sizeof(T));                      \
      return __riscv_vlse##width##_v_##letter##width##lmul(from, bytes, vl);                   \
    }                                                                                          \
    static auto iota(size_t vl) { return __riscv_vid_v_u##width##lmul(vl); }                   \
    static Type undefined() { return __riscv_vundefined_##letter##width##lmul(); }             \
    template <class V>                                                                         \
    static Type view(V other) {                                                                \
      if constexpr (std::is_same_v<V, Type>) {                                                 \
        return other;                                                                          \
      } else {                                                                                 \
        return __riscv_vreinterpret_##letter##width##lmul(other);                              \
      }                                                                                        \
    }                                                                                          \
    template <size_t Index, class V>                                                           \
    static Type register_at(V group) {                                                         \
      return __riscv_vget_##letter##width##lmul(group, Index);                                 \
    }                                                                                          \
    template <class... Registers>                                                              \
    static Type joined(Registers... each) {                                                    \
      return MXKIT_DETAIL_JOIN_##lmul(letter##width);                                          \
    }                                                                                          \
  };
// NOLINTEND(bugprone-macro-parentheses)
#define MXKIT_DETAIL_SPLAT_u(width, lmul) __riscv_vmv_v_x_u##width##lmul(value, vl)
#define MXKIT_DETAIL_SPLAT_i(width, lmul) __riscv_vmv_v_x_i##width##lmul(value, vl)
#define MXKIT_DETAIL_SPLAT_f(width, lmul) __riscv_vfmv_v_f_f##width##lmul(value, vl)
#define MXKIT_DETAIL_JOIN_mf4(name) (each, ...)
#define MXKIT_DETAIL_JOIN_mf2(name) (each, ...)
#define MXKIT_DETAIL_JOIN_m1(name) (each, ...)
#define MXKIT_DETAIL_JOIN_m2(name) __riscv_vcreate_v_##name##m1_##name##m2(each...)
#define MXKIT_DETAIL_JOIN_m4(name) __riscv_vcreate_v_##name##m1_##name##m4(each...)
#define MXKIT_DETAIL_JOIN_m8(name) __riscv_vcreate_v_##name##m1_##name##m8(each...)
#define MXKIT_DETAIL_VECS(T, name, letter, width) \
  MXKIT_DETAIL_VEC(T, name, letter, width, m1)    \
  MXKIT_DETAIL_VEC(T, name, letter, width, m2)    \
  MXKIT_DETAIL_VEC(T, name, letter, width, m4)    \
  MXKIT_DETAIL_VEC(T, name, letter, width, m8)

MXKIT_DETAIL_VEC(uint8_t, uint, u, 8, mf4)
MXKIT_DETAIL_VEC(uint8_t, uint, u, 8, mf2)
MXKIT_DETAIL_VEC(uint16_t, uint, u, 16, mf2)
MXKIT_DETAIL_VEC(std::int8_t, int, i, 8, mf4)
MXKIT_DETAIL_VEC(std::int8_t, int, i, 8, mf2)
MXKIT_DETAIL_VEC(std::int16_t, int, i, 16, mf2)
MXKIT_DETAIL_VECS(uint8_t, uint, u, 8)
MXKIT_DETAIL_VECS(uint16_t, uint, u, 16)
MXKIT_DETAIL_VECS(uint32_t, uint, u, 32)
MXKIT_DETAIL_VECS(std::int8_t, int, i, 8)
MXKIT_DETAIL_VECS(std::int16_t, int, i, 16)
MXKIT_DETAIL_VECS(std::int32_t, int, i, 32)

#if __riscv_v_elen_fp >= 32
MXKIT_DETAIL_VECS(float, float, f, 32)
struct Rvv : scalar::Scalar {
  static constexpr bool is_rvv = true, has_vector_floats = true;
};
#else
struct Zve32x : scalar::Scalar {
  static constexpr bool is_rvv = true;
};
using Rvv = Zve32x;
#endif

#undef MXKIT_DETAIL_VECS
#undef MXKIT_DETAIL_VEC
#undef MXKIT_DETAIL_SPLAT_u
#undef MXKIT_DETAIL_SPLAT_i
#undef MXKIT_DETAIL_SPLAT_f
#undef MXKIT_DETAIL_JOIN_mf4
#undef MXKIT_DETAIL_JOIN_mf2
#undef MXKIT_DETAIL_JOIN_m1
#undef MXKIT_DETAIL_JOIN_m2
#undef MXKIT_DETAIL_JOIN_m4
#undef MXKIT_DETAIL_JOIN_m8

/// Vectors with equal lane counts. `W`, the width, is the LMUL of the 16-bit one.
template <int W>
using U8 = Vec<uint8_t, W - 1>;
template <int W>
using I8 = Vec<std::int8_t, W - 1>;
template <int W>
using I16 = Vec<std::int16_t, W>;
template <int W>
using U16 = Vec<uint16_t, W>;
template <int W>
using U32 = Vec<uint32_t, W + 1>;
template <int W>
using F32 = Vec<float, W + 1>;

/// Lanes that one step of a loop takes. The cap bounds buffers and 8-bit lane numbers on very
/// long vectors.
inline constexpr size_t most_lanes = 512;
template <int W>
MXKIT_DETAIL_INLINE size_t step_of() {
  return lesser(U16<W>::lanes(), most_lanes);
}

/// The same register bits as lanes of `T`.
template <class T, class V>
MXKIT_DETAIL_INLINE auto view(V vector) {
  return Vec<T, lmul_of<V>>::view(vector);
}

// Forwarding hides from the compiler that scalar operands are small constants.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wsign-conversion"

#define MXKIT_DETAIL_OP(name, intrinsic)        \
  template <class... Args>                      \
  MXKIT_DETAIL_INLINE auto name(Args... args) { \
    return __riscv_##intrinsic(args...);        \
  }

MXKIT_DETAIL_OP(add, vadd)
MXKIT_DETAIL_OP(add_saturating, vsaddu)
MXKIT_DETAIL_OP(add_widening, vwaddu_wv)
MXKIT_DETAIL_OP(sub, vsub)
MXKIT_DETAIL_OP(sub_from, vrsub)
MXKIT_DETAIL_OP(sub_saturating, vssubu)
MXKIT_DETAIL_OP(mul, vmul)
MXKIT_DETAIL_OP(mul_high, vmulhu)
MXKIT_DETAIL_OP(mul_widening, vwmulu)
MXKIT_DETAIL_OP(mul_add, vmacc)
MXKIT_DETAIL_OP(mul_add_widening, vwmaccsu)
MXKIT_DETAIL_OP(mul_signed_by_unsigned, vwmulsu)
MXKIT_DETAIL_OP(mul_add_signed, vwmacc)
MXKIT_DETAIL_OP(add_signed, vwadd_vv)
MXKIT_DETAIL_OP(min, vminu)
MXKIT_DETAIL_OP(max, vmaxu)
MXKIT_DETAIL_OP(max_keeping_tail, vmaxu_tu)
MXKIT_DETAIL_OP(max_signed, vmax)
MXKIT_DETAIL_OP(bit_and, vand)
MXKIT_DETAIL_OP(bit_or, vor)
MXKIT_DETAIL_OP(bit_xor, vxor)
MXKIT_DETAIL_OP(shift_left, vsll)
MXKIT_DETAIL_OP(shift_right, vsrl)
MXKIT_DETAIL_OP(narrow, vnsrl)
MXKIT_DETAIL_OP(zero_extend, vzext_vf2)
MXKIT_DETAIL_OP(not_equal, vmsne)
MXKIT_DETAIL_OP(equal, vmseq)
MXKIT_DETAIL_OP(below, vmsltu)
MXKIT_DETAIL_OP(above, vmsgtu)
MXKIT_DETAIL_OP(merge, vmerge)
MXKIT_DETAIL_OP(gather, vrgather)
MXKIT_DETAIL_OP(fadd, vfadd)
MXKIT_DETAIL_OP(fsub, vfsub)
MXKIT_DETAIL_OP(fmul, vfmul)
MXKIT_DETAIL_OP(fmul_add, vfmacc)
MXKIT_DETAIL_OP(fmul_sub, vfnmsac)
MXKIT_DETAIL_OP(fdiv, vfdiv)
MXKIT_DETAIL_OP(fdiv_into, vfrdiv)
MXKIT_DETAIL_OP(fmin, vfmin)

#undef MXKIT_DETAIL_OP

/// Roundings of a right shift, as `vxrm` numbers them.
inline constexpr unsigned ties_up = __RISCV_VXRM_RNU, ties_even = __RISCV_VXRM_RNE,
                          truncate = __RISCV_VXRM_RDN, to_odd = __RISCV_VXRM_ROD;

/// Shifts right, rounds, and saturates to half the width.
template <unsigned Mode, class V, class Shift>
MXKIT_DETAIL_INLINE auto narrow_rounding(V vector, Shift shift, size_t vl) {
  return __riscv_vnclipu(vector, shift, Mode, vl);
}

#pragma GCC diagnostic pop

template <class Mask>
MXKIT_DETAIL_INLINE bool any(Mask mask, size_t vl) {
  return __riscv_vfirst(mask, vl) >= 0;
}

template <class T, class V>
MXKIT_DETAIL_INLINE T largest_lane(V vector, size_t vl) {
  return __riscv_vmv_x(__riscv_vredmaxu(vector, Vec<T, m1>::splat(0, 1), vl));
}

template <class T, class V>
MXKIT_DETAIL_INLINE void store(T* to, V vector, size_t vl) {
  if constexpr (sizeof(T) == 1) __riscv_vse8(to, vector, vl);
  if constexpr (sizeof(T) == 2) __riscv_vse16(to, vector, vl);
  if constexpr (sizeof(T) == 4) __riscv_vse32(to, vector, vl);
}

/// `stride` counts elements. A stride of 1 takes the much faster unit-stride instruction.
template <class T, class V>
MXKIT_DETAIL_INLINE void store(T* to, size_t stride, V vector, size_t vl) {
  const auto bytes = static_cast<std::ptrdiff_t>(stride * sizeof(T));
  if (stride == 1) return store(to, vector, vl);
  if constexpr (sizeof(T) == 1) __riscv_vsse8(to, bytes, vector, vl);
  if constexpr (sizeof(T) == 2) __riscv_vsse16(to, bytes, vector, vl);
  if constexpr (sizeof(T) == 4) __riscv_vsse32(to, bytes, vector, vl);
}

template <class Vector, class T>
MXKIT_DETAIL_INLINE auto load(const T* from, size_t stride, size_t vl) {
  return stride == 1 ? Vector::load(from, vl) : Vector::load(from, stride, vl);
}

/// The first `kept` lanes, followed by zeros up to `vl`.
template <class T, class V>
MXKIT_DETAIL_INLINE V zero_from(V vector, size_t kept, size_t vl) {
  return __riscv_vmv_v_tu(Vec<T, lmul_of<V>>::splat(0, vl), vector, kept);
}

/// Calls `body(first, vl)` over `count` items in steps of `step` lanes.
template <class Body>
MXKIT_DETAIL_INLINE void for_each_step(size_t count, size_t step, Body body) {
  for (size_t first = 0; first < count; first += step) body(first, lesser(step, count - first));
}

}  // namespace mxkit::detail::rvv
