/// The program's `key=value` words.
#pragma once

namespace mxkit::driver::detail {

void set_arguments(int count, const char* const* words);

}  // namespace mxkit::driver::detail
