#include "checks.hpp"

#include <cstring>

#include "stray_write.hpp"

namespace mxkit::driver::detail {
namespace {

/// Calls `visit(offset)` wherever two copies of a buffer differ.
template <class Visit>
void for_each_difference(const std::uint8_t* a, const std::uint8_t* b, std::size_t bytes,
                         Visit visit) {
  constexpr std::size_t chunk = 4096;
  for (std::size_t first = 0; first < bytes; first += chunk) {
    const std::size_t end = bytes - first < chunk ? bytes : first + chunk;
    if (std::memcmp(a + first, b + first, end - first) == 0) continue;
    for (std::size_t offset = first; offset < end; ++offset) {
      if (a[offset] != b[offset]) visit(offset);
    }
  }
}

class Tally {
 public:
  void add(std::size_t offset) {
    if (count_++ == 0) first_ = offset;
  }
  template <class... Pieces>
  void report(const Buffer& buffer, const Pieces&... what) const {
    if (count_ != 0)
      fault(what..., ": ", count_, count_ == 1 ? " byte of " : " bytes of ", buffer.file,
            ", the first at offset ", first_);
  }

 private:
  std::size_t count_ = 0;
  std::size_t first_ = 0;
};

struct Writers {
  std::uint8_t* before;  ///< The output at the last barrier.
  std::uint8_t* merged;
  std::uint8_t* owner;  ///< The writing PE plus one, or 0.
  bool reported;
};
Writers writers[most_buffers];

template <class Visit>
void for_each_output(Visit visit) {
  for (std::size_t index = 0; index < buffers().size(); ++index) {
    if (buffers()[index].role == Role::output) visit(buffers()[index], writers[index]);
  }
}

bool holds_poison(const std::uint8_t* first, const std::uint8_t* end) {
  while (first != end && *first == poison_of(Pass::stress)) ++first;
  return first == end;
}

bool is_as_kept(const Buffer& buffer) {
  const std::uint8_t* gap = buffer.data - buffer.lead;
  const std::size_t whole = buffer.lead + buffer.extent;
  if (!platform::edge_intact(gap, whole, platform::Edge::start) ||
      !platform::edge_intact(gap, whole, platform::Edge::end)) {
    return false;
  }
  const auto [rows, width, stride] = buffer.pitch;
  for (std::size_t row = 0; row < rows && width != 0 && buffer.role != Role::scratch; ++row) {
    const std::uint8_t* start = buffer.data + (row * stride);
    if (!holds_poison(gap, start) || std::memcmp(start, buffer.kept + (row * width), width) != 0)
      return false;
    gap = start + width;
  }
  return true;
}

}  // namespace

const Buffer* first_spoiled_buffer() {
  for (const Buffer& buffer : buffers()) {
    if (!is_as_kept(buffer)) return &buffer;
  }
  return nullptr;
}

void check_surroundings() {
  for (Buffer& buffer : buffers()) {
    if (!platform::edge_intact(buffer.data, buffer.bytes, platform::Edge::start)) {
      fault("a write before the start of ", buffer.file);
      note_stray_write(buffer, platform::Place::before);
    }
    if (!platform::edge_intact(buffer.data, buffer.bytes, platform::Edge::end)) {
      fault("a write past the end of ", buffer.file);
      note_stray_write(buffer, platform::Place::after);
    }
    if (buffer.role != Role::input) continue;
    Tally changed;
    for_each_difference(buffer.data, buffer.kept, buffer.bytes, [&](std::size_t offset) {
      changed.add(offset);
      note_stray_write(buffer, platform::Place::inside);
    });
    changed.report(buffer, "the kernel changed its input");
  }
}

void check_passes_agree() {
  for_each_output([](const Buffer& buffer, const Writers&) {
    Tally unwritten;
    Tally unstable;
    for_each_difference(buffer.data, buffer.kept, buffer.bytes, [&](std::size_t offset) {
      const bool poisoned = buffer.kept[offset] == poison_of(Pass::result) &&
                            buffer.data[offset] == poison_of(Pass::check);
      (poisoned ? unwritten : unstable).add(offset);
    });
    unwritten.report(buffer, "never written");
    unstable.report(buffer,
                    "two runs differ, from a race or from reading memory before writing it");
  });
}

void begin_turns() {
  for_each_output([](const Buffer& buffer, Writers& record) {
    record = {allocate_like(buffer), allocate_like(buffer), allocate_like(buffer), false};
    std::memcpy(record.before, buffer.data, buffer.bytes);
    std::memcpy(record.merged, buffer.data, buffer.bytes);
    std::memset(record.owner, 0, buffer.bytes);
  });
}

void record_turn(unsigned pe) {
  for_each_output([pe](const Buffer& buffer, Writers& record) {
    Tally shared;
    unsigned other = 0;
    for_each_difference(buffer.data, record.before, buffer.bytes, [&](std::size_t offset) {
      if (record.owner[offset] != 0 && record.owner[offset] != pe + 1) {
        shared.add(offset);
        if (other == 0) other = record.owner[offset];
      }
      record.owner[offset] = static_cast<std::uint8_t>(pe + 1);
      record.merged[offset] = buffer.data[offset];
      buffer.data[offset] = record.before[offset];
    });
    if (other == 0 || record.reported) return;
    record.reported = true;
    shared.report(buffer, "written by two PEs, ", other - 1, " and ", pe);
  });
}

void merge_turns() {
  for_each_output([](const Buffer& buffer, const Writers& record) {
    std::memcpy(buffer.data, record.merged, buffer.bytes);
    std::memcpy(record.before, record.merged, buffer.bytes);
  });
}

}  // namespace mxkit::driver::detail
