#include "stray_write.hpp"

namespace mxkit::platform {

[[gnu::weak]] void forbid_writes(const std::uint8_t*, std::size_t, Place) {}

}  // namespace mxkit::platform

namespace mxkit::driver::detail {
namespace {

using platform::Place;

const Buffer* victim = nullptr;
Place struck = Place::inside;
bool tracing = false;

bool is_protected(std::uintptr_t address) {
  const auto start = reinterpret_cast<std::uintptr_t>(victim->data);
  const Place place = address < start                   ? Place::before
                      : address - start < victim->bytes ? Place::inside
                                                        : Place::after;
  return place == struck && address + trap_reach - start < victim->bytes + (2 * trap_reach);
}

}  // namespace

void note_stray_write(const Buffer& buffer, Place place) {
  if (victim != nullptr) return;
  victim = &buffer;
  struck = place;
}

bool start_tracing() {
  tracing = victim != nullptr;
  return tracing;
}

bool is_tracing() { return tracing; }

void protect_victim() {
  if (tracing) platform::forbid_writes(victim->data, victim->bytes, struck);
}

void end_tracing(std::uintptr_t address, const Text& culprit) {
  const char* const where = struck == Place::before   ? "before the start of "
                            : struck == Place::inside ? "to "
                                                      : "past the end of ";
  if (is_protected(address))
    report("fault", "the first write ", where, victim->file, " is", culprit);
  platform::exit(status_faulty_kernel);
}

}  // namespace mxkit::driver::detail
