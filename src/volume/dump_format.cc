#include "volume/dump_format.h"

#include <algorithm>
#include <array>

#include "base/checksum.h"

namespace headrace::volume {
namespace {

using std::chrono::milliseconds;

constexpr std::string_view kMagic = "HRVOLUME";
constexpr uint32_t kVersion = 1;
constexpr uint64_t kFrameBytes = kMiB;  // And one row more.
constexpr uint64_t kLargestFrameBytes = 32 * kMiB;

enum FrameKind : std::uint8_t { kHeader = 1, kPage = 2, kEnd = 3 };

constexpr std::array kTables = {
    DumpTable{
        "inodes",
        "id, mode, uid, gid, links, size, stored, extents, version, accessed_s, accessed_ns, "
        "modified_s, modified_ns, changed_ns, device, quota, parent, name, target, removed_ms",
        "iiiiiiiiiiiiiiiiibbi"},
    DumpTable{"entries", "parent, name, inode, type", "ibii", 2},
    DumpTable{"extents", "inode, at, length, object, start, bytes", "iiiiin", 2},
    DumpTable{"objects", "id, size, live, dropped_ms, is_foreign, location, version, sums",
              "iiiiibbb"},
    DumpTable{"xattrs", "inode, name, value", "ibb", 2},
    DumpTable{"touches", "directory, slot, changed_ns, links", "iiii", 2},
    DumpTable{"quotas", "directory, parent, most_bytes, most_inodes", "iiii"},
    DumpTable{"usage", "quota, slot, bytes, inodes", "iiii", 2, false},
    DumpTable{"attachments", "inode, place, refreshed_ms, pass", "ibii"},
    DumpTable{"attached", "attachment, depth, directory, name, inode, kind, version, source, pass",
              "iiibiiibi", 4},
    DumpTable{"counter", "next_id", "i", 1, false},
};

// Seven bits to a byte, the lowest first, of a number whose sign is its lowest bit.
void put(std::string& out, int64_t number) {
  auto bits = (static_cast<uint64_t>(number) << 1U) ^ (number < 0 ? kNever : 0);
  for (; bits >= 0x80; bits >>= 7U) out += static_cast<char>(bits | 0x80U);
  out += static_cast<char>(bits);
}

void put(std::string& out, std::string_view bytes) {
  put(out, static_cast<int64_t>(bytes.size()));
  out += bytes;
}

// It covers those before it, so that no frame can be lost, repeated or moved.
uint32_t chained(uint32_t before, std::string_view content) {
  return join_crc32c(before, crc32c(content), content.size());
}

bool is_plain(std::string_view text) {
  return !text.empty() && text[0] != '.' && text.size() <= kLongestName &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-._") ==
             std::string_view::npos;
}

}  // namespace

std::span<const DumpTable> dump_tables() { return kTables; }

std::string DumpEncoder::preamble() {
  std::string out(kMagic);
  append_value(out, kVersion);
  return out;
}

std::string DumpEncoder::frame(std::string_view content) {
  std::string out;
  append_value(out, static_cast<uint32_t>(content.size()));
  append_value(out, sum_ = chained(sum_, content));
  return out.append(content);
}

std::string DumpEncoder::begin(const DumpHeader& header) {
  const Description& volume = header.volume;
  std::string content;
  put(content, kHeader);
  for (const std::string& text : {volume.name, volume.identity, volume.pool, volume.tenure})
    put(content, text);
  for (const int64_t number :
       {volume.created_ms, volume.trash / milliseconds(1), header.dumped_ms,
        static_cast<int64_t>(header.live_sessions), static_cast<int64_t>(volume.firsts.size())}) {
    put(content, number);
  }
  for (const Id first : volume.firsts) put(content, static_cast<int64_t>(first));
  return preamble() + frame(content);
}

std::string DumpEncoder::page(const DumpPage& page) {
  const std::string_view types = kTables.at(page.table).types;
  std::string out;
  std::string content;
  for (const db::Row& row : page.rows) {
    if (content.empty()) {
      for (const size_t number : {size_t{kPage}, page.table, page.range})
        put(content, static_cast<int64_t>(number));
    }
    for (size_t column = 0; column < types.size(); ++column)
      types[column] == 'i' ? put(content, row.integer(column)) : put(content, row.text(column));
    if (content.size() >= kFrameBytes || &row == &page.rows.back())
      out += frame(std::exchange(content, {}));
  }
  rows_ += page.rows.size();
  return out;
}

std::string DumpEncoder::end() {
  std::string content;
  put(content, kEnd);
  put(content, static_cast<int64_t>(rows_));
  return frame(content);
}

class DumpDecoder::Cells {
 public:
  Cells(const DumpDecoder& decoder, std::string content)
      : decoder_(decoder), content_(std::move(content)) {}

  bool is_done() const { return at_ == content_.size(); }

  int64_t integer(int64_t least = INT64_MIN, int64_t most = INT64_MAX) {
    uint64_t bits = 0;
    for (unsigned shift = 0;; shift += 7) {
      if (is_done() || shift > 63) throw decoder_.damaged("has a number with no end");
      const auto byte = static_cast<uint8_t>(content_[at_++]);
      bits |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) break;
    }
    const auto number = static_cast<int64_t>((bits >> 1U) ^ ((bits & 1U) == 0 ? 0 : kNever));
    if (number < least || number > most) throw decoder_.damaged("has a number out of range");
    return number;
  }

  std::string bytes() {
    const auto size = static_cast<size_t>(integer(0));
    if (size > content_.size() - at_) throw decoder_.damaged("has text with no end");
    return content_.substr(std::exchange(at_, at_ + size), size);
  }

 private:
  const DumpDecoder& decoder_;
  std::string content_;
  size_t at_ = 0;
};

DumpDecoder::DumpDecoder(ByteSource source, std::string name)
    : source_(std::move(source)), name_(std::move(name)) {
  std::string magic(kMagic.size(), '\0');
  offset_ = source_(magic);
  if (magic != kMagic) {
    throw Error(Code::kCorrupt, "{}: is not the dump of a volume", name_)
        .with_hint("one that is compressed can come through a pipe, with - as its place");
  }
  if (const auto version = load<uint32_t>(take(sizeof(uint32_t)).data()); version != kVersion) {
    throw Error(Code::kUnsupported, "{}: is a dump of version {}, and this release reads {}", name_,
                version, kVersion)
        .with_hint("upgrade Headrace");
  }
  Cells cells(*this, next_frame());
  cells.integer(kHeader, kHeader);
  Description& volume = header_.volume;
  for (std::string* text : {&volume.name, &volume.identity, &volume.pool, &volume.tenure})
    *text = cells.bytes();
  if (!is_plain(volume.name) || !is_plain(volume.identity) || volume.pool.empty())
    throw damaged("names no volume");
  volume.created_ms = cells.integer(0);
  volume.trash = milliseconds(cells.integer(0, INT64_MAX / 1000));
  header_.dumped_ms = cells.integer(0);
  header_.live_sessions = cells.integer(0);
  volume.firsts.resize(cells.integer(1, int64_t{kMostRanges}));
  for (int64_t least = 0; Id & first : volume.firsts) {
    first = cells.integer(least, least == 0 ? 0 : int64_t{1} << 61);
    least = static_cast<int64_t>(first + kRoot + 1);
  }
}

Error DumpDecoder::damaged(std::string_view how) const {
  return {Code::kCorrupt, "{}: is damaged: the part at byte {} {}", name_, frame_offset_, how};
}

std::string DumpDecoder::take(size_t bytes) {
  std::string taken(bytes, '\0');
  const size_t count = source_(taken);
  offset_ += count;
  if (count < bytes) throw Error(Code::kCorrupt, "{}: is cut short at byte {}", name_, offset_);
  return taken;
}

std::string DumpDecoder::next_frame() {
  frame_offset_ = offset_;
  const std::string head = take(2 * sizeof(uint32_t));
  const auto size = load<uint32_t>(head.data());
  if (size > kLargestFrameBytes) throw damaged("is too long");
  std::string content = take(size);
  sum_ = chained(sum_, content);
  if (sum_ != load<uint32_t>(head.data() + sizeof size)) throw damaged("fails its checksum");
  return content;
}

DumpPage DumpDecoder::decode_page(Cells& cells) const {
  const std::vector<Id>& firsts = header_.volume.firsts;
  DumpPage page;
  page.table = cells.integer(0, std::ssize(kTables) - 1);
  page.range = cells.integer(0, std::ssize(firsts) - 1);
  const DumpTable& table = kTables.at(page.table);
  const Interval ids{firsts[page.range],
                     page.range + 1 < firsts.size() ? firsts[page.range + 1] : kEndOfIds};
  while (!cells.is_done()) {
    // A row in memory is far larger than in a frame.
    if (page.rows.size() == kFrameBytes / 4) throw damaged("has too many rows");
    std::vector<db::Row::Cell> row;
    row.reserve(table.types.size());
    for (const char type : table.types) {
      if (type == 'i') {
        row.emplace_back(cells.integer());
      } else {
        row.emplace_back(cells.bytes());
      }
    }
    const int64_t first = page.rows.emplace_back(std::move(row)).integer(0);
    if (table.is_by_id ? !ids.contains(first) : first < 0)
      throw damaged("has a row of another range");
  }
  return page;
}

std::optional<DumpPage> DumpDecoder::next() {
  Cells cells(*this, next_frame());
  if (cells.integer(kPage, kEnd) == kPage) {
    DumpPage page = decode_page(cells);
    rows_ += page.rows.size();
    return page;
  }
  if (cells.integer(0) != static_cast<int64_t>(rows_)) throw damaged("counts other rows than came");
  if (char more = 0; source_({&more, 1}) != 0) throw damaged("is the end, and more follows");
  return std::nullopt;
}

}  // namespace headrace::volume
