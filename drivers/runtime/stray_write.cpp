#include "stray_write.hpp"

namespace mxkit::platform {

[[gnu::weak]] void forbid_writes(const std::uint8_t*, std::size_t, Place) {}

}  // namespace mxkit::platform

namespace mxkit::driver::detail {
namespace {

using platform::Place;

const Buffer* victim = nullptr;
Place struck = Place::inside;
bool hunting = false;

bool is_in_snare(std::uintptr_t address) {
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

bool start_hunt() {
  hunting = victim != nullptr;
  return hunting;
}

bool is_hunting() { return hunting; }

void set_snare() {
  if (hunting) platform::forbid_writes(victim->data, victim->bytes, struck);
}

void end_hunt(std::uintptr_t address, const Text& culprit) {
  const char* const where = struck == Place::before   ? "before the start of "
                            : struck == Place::inside ? "to "
                                                      : "past the end of ";
  if (is_in_snare(address)) report_fault("the first write ", where, victim->file, " is", culprit);
  platform::exit(status_faulty_kernel);
}

}  // namespace mxkit::driver::detail
