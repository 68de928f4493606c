/// Legal but awkward ways to call a kernel. A driver asks for those that its kernel serves.
#pragma once

#include "mxkit/driver.hpp"

namespace mxkit::driver::detail {

enum class Awkward : std::uint8_t { strides, alignment, rounding_mode };

/// Bit `n` stands for the enumerator `n`.
using AwkwardSet = unsigned;
constexpr AwkwardSet set_of(Awkward way) { return 1U << static_cast<unsigned>(way); }

AwkwardSet asked_for();
/// For the next pass.
void put_in_force(AwkwardSet ways);
bool is_in_force(Awkward way);

/// Around a PE's kernel call. The second says whether `frm` was as the first had left it.
void set_rounding_mode(Pe pe);
bool reset_rounding_mode(Pe pe);

}  // namespace mxkit::driver::detail
