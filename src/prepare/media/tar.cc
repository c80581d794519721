#include "prepare/media/tar.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "store/place.h"

namespace headrace::media_index {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kLargestExtendedBytes = kMiB;
constexpr uint64_t kLongestPaddingBytes = 4 * kMiB;
constexpr uint64_t kLargestOctal = (uint64_t{1} << 33U) - 1;

// The fields of a header.
constexpr Interval kName{0, 100};
constexpr Interval kMode{100, 108};
constexpr Interval kOwner{108, 116};
constexpr Interval kGroup{116, 124};
constexpr Interval kSize{124, 136};
constexpr Interval kTime{136, 148};
constexpr Interval kChecksum{148, 156};
constexpr size_t kType = 156;
constexpr Interval kMagic{257, 265};
constexpr Interval kPrefix{345, 500};
constexpr std::string_view kUstar = "ustar\00000"sv;

std::string_view field_of(std::string_view header, Interval field) {
  return header.substr(field.begin, field.size());
}

std::string_view before_nul(std::string_view text) { return text.substr(0, text.find('\0')); }

bool is_zero(std::string_view bytes) { return bytes.find_first_not_of('\0') == std::string::npos; }

std::optional<uint64_t> parse_number(std::string_view digits, int base) {
  uint64_t value = 0;
  const auto [end, failure] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (failure != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

// Octal, or after a first byte of 0x80, big-endian binary.
std::optional<uint64_t> number_in(std::string_view field) {
  if (field.front() == '\x80') {
    Uint128 value = 0;
    for (const char byte : field.substr(1)) value = (value << 8U) | static_cast<uint8_t>(byte);
    return saturate(value);
  }
  field = before_nul(field);
  const size_t first = field.find_first_not_of(' ');
  if (first == std::string::npos) return 0;
  return parse_number(field.substr(first, field.find_last_not_of(' ') + 1 - first), 8);
}

template <typename Byte>
uint64_t sum_of(std::string_view header) {
  int64_t sum = 0;
  for (size_t i = 0; i < header.size(); ++i)
    sum += kChecksum.contains(i) ? ' ' : static_cast<Byte>(header[i]);
  return sum;
}

// Some old writers added signed bytes.
bool has_right_sum(std::string_view header) {
  const std::optional<uint64_t> stored = number_in(field_of(header, kChecksum));
  return stored == sum_of<uint8_t>(header) || stored == sum_of<std::int8_t>(header);
}

std::string name_in(std::string_view header) {
  const std::string_view name = before_nul(field_of(header, kName));
  const std::string_view prefix = before_nul(field_of(header, kPrefix));
  // GNU's headers keep other things there.
  const bool has_prefix = !prefix.empty() && field_of(header, kMagic) == kUstar;
  return has_prefix ? fmt::format("{}/{}", prefix, name) : std::string(name);
}

bool is_extended(char type) { return "xXgLK"sv.find(type) != std::string::npos; }
bool is_plain(char type) { return type == '0' || type == '\0' || type == '7'; }

std::string plain_header(std::string_view name, uint64_t bytes, char type) {
  std::string header(kTarBlockBytes, '\0');
  const auto put = [&](Interval field, std::string_view text) {
    text.copy(&header[field.begin], field.size());
  };
  const auto put_number = [&](Interval field, uint64_t value) {
    put(field, fmt::format("{:0{}o}", value, field.size() - 1));
  };
  put(kName, name);
  put_number(kMode, 0644);
  for (const Interval field : {kOwner, kGroup, kTime}) put_number(field, 0);
  put_number(kSize, bytes);
  header[kType] = type;
  put(kMagic, kUstar);
  put_number(kChecksum, sum_of<uint8_t>(header));
  return header;
}

// Its length counts its own digits.
std::string pax_record(std::string_view key, std::string_view value) {
  const std::string rest = fmt::format(" {}={}\n", key, value);
  size_t length = rest.size();
  while (length != rest.size() + std::to_string(length).size()) ++length;
  return std::to_string(length) + rest;
}

}  // namespace

void TarReader::fail(std::string_view cause) const {
  throw Error(Code::kInvalid, "{}: {}{}", file_->info().key, cause,
              last_name_.empty() ? "" : ", after the member " + quote(last_name_));
}

void TarReader::fail_header(std::string_view header) const {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kCompressions = {
      {{"\x1f\x8b", "gzip"}, {"\x28\xb5\x2f\xfd", "zstd"}, {"\3757zXZ", "xz"}, {"BZh", "bzip2"}}};
  for (const auto& [start, name] : kCompressions) {
    if (at_ > 0 || !header.starts_with(start)) continue;
    throw Error(Code::kInvalid, "{}: is compressed with {}, so it cannot be read in place",
                file_->info().key, name)
        .with_hint(fmt::format("`{} -d` makes a plain tar of it", name));
  }
  if (header.size() < kTarBlockBytes) {
    fail(fmt::format("is cut off: it ends at byte {} with no end marker",
                     format_count(file_->info().size)));
  }
  fail(at_ == 0 ? "is not a tar"
                : fmt::format("is damaged: there is no header at byte {}", format_count(at_)));
}

void TarReader::check_end() const {
  const uint64_t end = std::min(file_->info().size, at_ + kLongestPaddingBytes);
  if (end == file_->info().size && is_zero(read_range(*file_, {at_, end}))) return;
  fail(fmt::format("is damaged, or several tars in one: it goes on past an end marker at byte {}",
                   format_count(at_)));
}

TarMember TarReader::take_member(std::string_view header, const Overrides& overrides) {
  const char type = header[kType];
  TarMember member{.name = name_in(header)};
  std::optional<uint64_t> bytes = number_in(field_of(header, kSize));
  if (!is_extended(type)) {
    if (overrides.name) member.name = *overrides.name;
    if (overrides.bytes) bytes = overrides.bytes;
  }
  if (!bytes) fail_header(header);
  if (type >= '1' && type <= '6') bytes = 0;
  at_ += kTarBlockBytes;
  const uint64_t left = file_->info().size - at_;
  if (*bytes > left || tar_padding(*bytes) > left - *bytes) {
    throw Error(Code::kInvalid, "{}: is cut off: it ends inside the member {}", file_->info().key,
                quote(member.name));
  }
  member.bytes = {at_, at_ + *bytes};
  at_ += *bytes + tar_padding(*bytes);
  return member;
}

void TarReader::apply_extended(char type, const TarMember& member, Overrides& overrides) const {
  if (member.bytes.size() > kLargestExtendedBytes) fail("has an extended header of over 1 MiB");
  const std::string text = read(member);
  if (type == 'L') overrides.name = before_nul(text);
  if (type != 'x' && type != 'X') return;
  for (std::string_view rest = text; !is_zero(rest);) {
    const size_t space = rest.find(' ');
    const size_t length = parse_number(rest.substr(0, space), 10).value_or(0);
    const size_t equals = rest.find('=');
    if (length > rest.size() || equals >= length || equals < space || rest[length - 1] != '\n')
      fail("is damaged: an extended header cannot be read");
    const std::string_view key = rest.substr(space + 1, equals - space - 1);
    const std::string_view value = rest.substr(equals + 1, length - equals - 2);
    if (key == "path") overrides.name = value;
    if (key == "size") overrides.bytes = parse_number(value, 10).value_or(kNever);
    if (key.starts_with("GNU.sparse.")) overrides.is_sparse = true;
    rest.remove_prefix(length);
  }
}

std::optional<TarMember> TarReader::next() {
  Overrides overrides;
  while (true) {
    const std::string header =
        read_range(*file_, {at_, std::min(at_ + kTarBlockBytes, file_->info().size)});
    if (header.size() == kTarBlockBytes && is_zero(header)) {
      check_end();
      return std::nullopt;
    }
    if (header.size() < kTarBlockBytes || !has_right_sum(header)) fail_header(header);
    const char type = header[kType];
    TarMember member = take_member(header, overrides);
    if (is_extended(type)) {
      apply_extended(type, member, overrides);
      continue;
    }
    if (const bool is_link = type == '1' || type == '2';
        is_link || type == 'S' || overrides.is_sparse) {
      throw Error(Code::kInvalid, "{}, member {}: is {}, so its bytes are not there to be read",
                  file_->info().key, printable(member.name), is_link ? "a link" : "a sparse file")
          .with_hint("make the tar with --dereference --hard-dereference, and without --sparse");
    }
    last_name_ = member.name;
    if (is_plain(type) && !member.name.ends_with('/')) return member;
    overrides = {};
  }
}

std::string TarReader::read(const TarMember& member) const {
  std::string bytes =
      read_range(*file_, {member.bytes.begin, member.bytes.end + tar_padding(member.bytes.size())});
  bytes.resize(member.bytes.size());
  return bytes;
}

std::string tar_header(std::string_view name, uint64_t bytes) {
  std::string extended;
  if (name.size() > kName.size()) extended += pax_record("path", name);
  if (bytes > kLargestOctal) extended += pax_record("size", std::to_string(bytes));
  std::string header = plain_header(name, bytes > kLargestOctal ? 0 : bytes, '0');
  if (extended.empty()) return header;
  return plain_header("PaxHeader", extended.size(), 'x') + extended +
         std::string(tar_padding(extended.size()), '\0') + header;
}

}  // namespace headrace::media_index
