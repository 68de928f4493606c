#include "buffers.hpp"

#include <cstring>

#include "stress_pass.hpp"

namespace mxkit::platform {

[[gnu::weak]] void release(std::uint8_t*, std::size_t) {}

}  // namespace mxkit::platform

namespace mxkit::driver::detail {
namespace {

constinit Buffer all_buffers[most_buffers];
std::size_t buffer_count = 0;
Pass this_pass = Pass::result;

/// What a pass after the first has allocated: each buffer, and three records of each output.
constinit std::span<std::uint8_t> borrowed[4 * most_buffers];
std::size_t borrowed_count = 0;

std::uint8_t* allocate(const Buffer& buffer, std::size_t bytes, platform::Edge guarded) {
  std::uint8_t* data = platform::allocate(bytes, guarded);
  if (data == nullptr) {
    fail("the tensor is too large for this machine's memory: no room for the ", buffer.bytes,
         " bytes of ", buffer.file);
  }
  if (this_pass != Pass::result) borrowed[borrowed_count++] = {data, bytes};
  return data;
}

void read_input(Buffer& buffer) {
  // The size comes first, so that a wrong shape is not reported as a lack of memory.
  std::int64_t size = platform::read_file(buffer.file.chars(), nullptr, 0);
  if (static_cast<std::uint64_t>(size) == buffer.bytes) {
    buffer.kept = allocate_like(buffer);
    size = platform::read_file(buffer.file.chars(), buffer.kept, buffer.bytes);
  }
  if (size < 0) fail("cannot read ", buffer.file);
  if (static_cast<std::uint64_t>(size) != buffer.bytes) {
    fail(buffer.file, " holds ", static_cast<std::uint64_t>(size),
         " bytes, but its shape and type need ", buffer.bytes);
  }
}

void place(Buffer& buffer, const Pitch& pitch, std::size_t size) {
  buffer.pitch = {pitch.rows, pitch.columns * size, pitch.stride * size};
  buffer.lead = is_in_force(Stress::alignment) ? size : 0;
  buffer.extent =
      buffer.bytes == 0 ? 0 : (((pitch.rows - 1) * pitch.stride) + pitch.columns) * size;
  const std::size_t whole = buffer.lead + buffer.extent;
  std::uint8_t* const start = allocate(
      buffer, whole, this_pass == Pass::result ? platform::Edge::end : platform::Edge::start);
  buffer.data = start + buffer.lead;
  if (buffer.role != Role::input || whole != buffer.bytes)
    std::memset(start, poison_of(this_pass), whole);
  for (std::size_t row = 0; buffer.role == Role::input && row < pitch.rows; ++row) {
    std::memcpy(buffer.data + (row * buffer.pitch.stride),
                buffer.kept + (row * buffer.pitch.columns), buffer.pitch.columns);
  }
}

Text partial_name(const Buffer& buffer) { return Text(".mxkit-partial-", buffer.file); }

[[noreturn]] void abandon_outputs(const Buffer& failed, const Buffer* renamed_end) {
  for (const Buffer& buffer : buffers()) {
    if (buffer.role != Role::output) continue;
    platform::remove_file((&buffer < renamed_end ? buffer.file : partial_name(buffer)).chars());
  }
  fail("cannot write ", failed.file);
}

}  // namespace

void begin_pass(Pass pass) {
  while (borrowed_count != 0) {
    const std::span<std::uint8_t> last = borrowed[--borrowed_count];
    platform::release(last.data(), last.size());
  }
  this_pass = pass;
  buffer_count = 0;
}

Pass current_pass() { return this_pass; }

std::span<Buffer> buffers() { return {all_buffers, buffer_count}; }

std::uint8_t* allocate_like(const Buffer& buffer) {
  return allocate(buffer, buffer.bytes, platform::Edge::start);
}

void check_addressable(bool fits) {
  if (!fits) fail("the shape is too large to address in ", 8 * sizeof(void*), " bits");
}

void* buffer(Role role, const char* name, const Pitch& pitch, std::size_t size) {
  if (buffer_count == most_buffers) fail("a driver may have at most ", most_buffers, " buffers");
  if (pitch.stride < pitch.columns || (pitch.stride != pitch.columns && this_pass != Pass::stress))
    fail("a stride must come from pitch_of");
  check_addressable(pitch.rows == 0 || pitch.stride <= PTRDIFF_MAX / size / pitch.rows);
  const std::size_t count = pitch.rows * pitch.columns;
  Buffer& buffer = all_buffers[buffer_count++];
  if (this_pass == Pass::result) {
    const char* suffix = role == Role::input ? "input.bin" : "output.bin";
    buffer = {role,
              role == Role::scratch ? Text(name) : Text(name, *name != '\0' ? "_" : "", suffix),
              count * size};
    if (role == Role::input) read_input(buffer);
  } else if (buffer.role != role || buffer.bytes != count * size) {
    fail("run_case must ask for the same buffers each time");
  }
  place(buffer, pitch, size);
  if (role != Role::input && this_pass == Pass::result) buffer.kept = buffer.data;
  return buffer.data;
}

void write_outputs() {
  for (const Buffer& buffer : buffers()) {
    if (buffer.role == Role::output &&
        !platform::write_file(partial_name(buffer).chars(), buffer.kept, buffer.bytes)) {
      abandon_outputs(buffer, all_buffers);
    }
  }
  for (const Buffer& buffer : buffers()) {
    if (buffer.role == Role::output &&
        !platform::rename_file(partial_name(buffer).chars(), buffer.file.chars())) {
      abandon_outputs(buffer, &buffer);
    }
  }
}

}  // namespace mxkit::driver::detail
