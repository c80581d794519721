#include "media/ffmpeg/endings.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"

namespace headrace::media::ffmpeg {
namespace {

constexpr uint64_t kLargestOggPage = 65'307;

// Fewer at the end of the input.
std::string bytes_at(const Input& input, uint64_t offset, uint64_t count) {
  if (offset >= input.size) return {};
  if (!input.read) return std::string(input.whole.substr(offset, count));
  std::string bytes(std::min(count, input.size - offset), '\0');
  input.read(offset, bytes);
  return bytes;
}

std::string tail_of(const Input& input, uint64_t count) {
  return bytes_at(input, input.size - std::min(input.size, count), count);
}

uint64_t big_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = (value << 8U) | static_cast<uint8_t>(byte);
  return value;
}

// Each of these gives the length that the file should have, or less if it cannot tell.

uint64_t boxes_length(const Input& input) {
  for (uint64_t at = 0; at + 8 <= input.size;) {
    check_interrupt();
    const std::string head = bytes_at(input, at, 16);
    uint64_t size = big_endian(head.substr(0, 4));
    if (size == 1) size = big_endian(head.substr(8));
    if (size < 8) break;
    const std::string type = head.substr(4, 4);
    if (size > input.size - at)  // Cameras leave all sorts of things after the last box.
      return type == "mdat" || type == "moov" || type == "moof" ? saturate(Uint128{at} + size) : 0;
    at += size;
  }
  return 0;
}

// An AVI of over a gigabyte has several chunks.
uint64_t chunks_length(const Input& input) {
  uint64_t at = 0;
  while (true) {
    check_interrupt();
    const std::string head = bytes_at(input, at, 8);
    if (head.size() < 8 || !(head.starts_with("RIFF") || head.starts_with("FORM"))) break;
    const uint64_t size = head[0] == 'F' ? big_endian(head.substr(4)) : load<uint32_t>(&head[4]);
    // Writers to a pipe put a number near 2^31 or 2^32.
    if (size == 0 || (size >> 24U) == 0x7f || (size >> 16U) == 0x8000 || size == 0xffff'ffff) break;
    at += 8 + size;
  }
  // Some count the head in the size, or a byte of padding that they did not write.
  return at == input.size + 8 || at == input.size + 1 ? 0 : at;
}

uint64_t segment_length(const Input& input) {
  uint64_t at = 0;
  for (int element = 0; element < 2; ++element) {  // The header, and then the segment.
    const std::string head = bytes_at(input, at, 12);
    if (head.size() < 12 || head[4] == 0) return 0;
    const unsigned width = std::countl_zero(static_cast<uint8_t>(head[4])) + 1;
    const uint64_t unknown = (uint64_t{1} << (7 * width)) - 1;
    const uint64_t size = big_endian(head.substr(4, width)) & unknown;
    if (size == unknown) return 0;
    at += 4 + width + size;
  }
  return at;
}

uint64_t stated_length(const Input& input, std::string_view container) {
  if (container == "mov") return boxes_length(input);
  if (container == "matroska") return segment_length(input);
  return container == "avi" || container == "wav" || container == "aiff" ? chunks_length(input) : 0;
}

bool has_last_page(const Input& input) {
  const std::string tail = tail_of(input, kLargestOggPage);
  const size_t page = tail.rfind(std::string_view("OggS\0", 5));
  if (page == std::string::npos || page + 27 > tail.size()) return false;
  const size_t segments = static_cast<uint8_t>(tail[page + 26]);
  size_t end = page + 27 + segments;
  for (const char length : tail.substr(page + 27, segments)) end += static_cast<uint8_t>(length);
  return end <= tail.size() && (tail[page + 5] & 4) != 0;
}

// Each is followed by its length.
bool has_last_tag(const Input& input) {
  const uint64_t length = big_endian(tail_of(input, 4));
  if (length < 11 || length + 4 > input.size) return false;
  return big_endian(bytes_at(input, input.size - 3 - length, 3)) + 11 == length;
}

bool ends_well(const Input& input, std::string_view container) {
  if (container == "flv") return has_last_tag(input);
  if (container == "ogg") return has_last_page(input);
  if (container == "mpegts")
    return input.size % 188 == 0 || input.size % 192 == 0 || input.size % 204 == 0;
  if (container != "gif") return true;
  // Many lack the trailer after their last block, or have a few bytes after it.
  const std::string tail = tail_of(input, 64);
  return tail.ends_with('\0') || tail.find(std::string_view("\0;", 2)) != std::string::npos;
}

}  // namespace

void check_ending(const Input& input, std::string_view container) {
  if (const uint64_t length = stated_length(input, container); length > input.size) {
    throw Error(Code::kInvalid, "it is cut short: it has {} of {} bytes", format_count(input.size),
                format_count(length));
  }
  if (!ends_well(input, container))
    throw Error(Code::kInvalid, "it is cut short: it does not end as {} does", container);
}

}  // namespace headrace::media::ffmpeg
