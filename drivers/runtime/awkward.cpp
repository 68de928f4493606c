#include "awkward.hpp"

namespace mxkit::driver {
namespace {

using detail::Awkward;

detail::AwkwardSet asked = 0;
detail::AwkwardSet in_force = 0;
std::size_t pitches_given = 0;

unsigned long mode_for(Pe pe) {
  constexpr unsigned long down = 2;
  constexpr unsigned long up = 3;
  return pe.index % 2 == 0 ? up : down;
}

unsigned long swap_rounding_mode(unsigned long mode) {
#ifdef __riscv_flen
  asm volatile("fsrm %0, %0" : "+r"(mode) : : "memory");
#endif
  return mode;
}

}  // namespace

detail::AwkwardSet detail::asked_for() { return asked; }

void detail::put_in_force(AwkwardSet ways) {
  in_force = ways;
  pitches_given = 0;
}

bool detail::is_in_force(Awkward way) { return (in_force & asked & set_of(way)) != 0; }

void detail::set_rounding_mode(Pe pe) {
  if (is_in_force(Awkward::rounding_mode)) swap_rounding_mode(mode_for(pe));
}

bool detail::reset_rounding_mode(Pe pe) {
  return !is_in_force(Awkward::rounding_mode) || swap_rounding_mode(0) == mode_for(pe);
}

Pitch pitch_of(std::size_t rows, std::size_t columns) {
  asked |= set_of(Awkward::strides);
  // Gaps differ between buffers. On several PEs every other buffer has none, so that a kernel
  // cannot take one buffer's stride for another's.
  const std::size_t turn = pitches_given++;
  const bool has_gaps =
      is_in_force(Awkward::strides) && (pe_count() == 1 || (turn + rows) % 2 == 0);
  return {rows, columns, columns + (has_gaps ? 3 + (2 * turn) : 0)};
}

void try_unaligned_buffers() { asked |= set_of(Awkward::alignment); }

void try_rounding_modes() {
#ifdef __riscv_flen
  asked |= set_of(Awkward::rounding_mode);
#endif
}

}  // namespace mxkit::driver
