#include "stress_pass.hpp"

#include "text.hpp"

namespace mxkit::driver {

using detail::Stress;

static std::size_t pitches_given = 0;

void detail::report_unasked() {
  if (!is_asked_for(Stress::strides)) report("unchecked", "row strides (pitch_of)");
  if (!is_asked_for(Stress::alignment))
    report("unchecked", "unaligned buffers (try_unaligned_buffers)");
  if (has_frm && !is_asked_for(Stress::frm))
    report("unchecked", "results under other values of frm (try_rounding_modes)");
}

void detail::put_in_force(StressSet ways) {
  in_force = ways;
  pitches_given = 0;
}

unsigned detail::entry_frm(Pe pe) {
  constexpr unsigned down = 2;
  constexpr unsigned up = 3;
  if (!is_in_force(Stress::frm)) return 0;
  return pe.index % 2 == 0 ? up : down;
}

unsigned detail::swap_frm(unsigned mode) {
#ifdef __riscv_flen
  asm volatile("fsrm %0, %0" : "+r"(mode) : : "memory");
#elif defined(__x86_64__)
  // MXCSR has the same four modes in another order: nearest, down, up, and towards zero.
  constexpr unsigned of_frm[] = {0, 3, 1, 2};
  constexpr unsigned to_frm[] = {0, 2, 3, 1};
  constexpr int field = 13;
  const unsigned control = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr((control & ~(3U << field)) | (of_frm[mode] << field));
  mode = to_frm[(control >> field) & 3];
#endif
  return mode;
}

void detail::set_vxrm([[maybe_unused]] Pe pe) {
#ifdef __riscv
  if (!is_asked_for(Stress::vxrm)) return;
  // PE 0 truncates, which differs most from the 0 that a program starts with.
  const unsigned long vxrm = 1 + ((pe.index + 1) % 3);
  constexpr unsigned long vxsat = 1;
  const unsigned long vcsr = is_in_force(Stress::vxrm) ? (vxrm << 1) | vxsat : 0;
  // The runtime is built without vectors, so it names the register by its number.
  asm volatile("csrw 0x00F, %0" : : "r"(vcsr) : "memory");
#endif
}

Pitch pitch_of(std::size_t rows, std::size_t columns, std::size_t unit) {
  ask_for(Stress::strides);
  // Gaps differ between buffers. On several PEs every other buffer has none, so that a kernel
  // cannot take one buffer's stride for another's.
  const std::size_t turn = pitches_given++;
  const bool has_gaps = is_in_force(Stress::strides) && (pe_count() == 1 || (turn + rows) % 2 == 0);
  return {rows, columns, columns + (has_gaps ? unit * (3 + (2 * turn)) : 0)};
}

void try_unaligned_buffers() { ask_for(Stress::alignment); }

void try_rounding_modes() {
  if (detail::has_frm) ask_for(Stress::frm);
}

}  // namespace mxkit::driver
