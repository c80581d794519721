#include "cache/block_shelf.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <filesystem>

#include "base/checksum.h"
#include "base/error.h"
#include "cache/page.h"

namespace headrace {
namespace {

constexpr uint64_t kPiece = 4 * kKiB;
constexpr uint64_t kSlotStride = 2 * kBlockBytes;
constexpr uint64_t kFolders = 256;
constexpr uint64_t kLongestLabel = 8 * kKiB;

// The end of a block's file. The place, the version and the tenant come just before it.
struct Footer {
  uint64_t size = 0;
  uint64_t index = 0;
  Slices present = 0;
  uint16_t place_bytes = 0;
  uint16_t version_bytes = 0;
  uint32_t tenant_bytes = 0;
};

uint64_t sums_at(uint64_t bytes) { return divide_up(bytes, kPiece) * kPiece; }
uint64_t label_at(uint64_t bytes) { return sums_at(bytes) + (divide_up(bytes, kPiece) * 4); }
uint32_t salt_of(uint64_t slot) { return static_cast<uint32_t>(hash_bytes("", slot)); }

std::optional<BlockLabel> read_label(const std::string& path, uint64_t slot) {
  const Descriptor file(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, "open");
  const off_t size = std::max<off_t>(::lseek(file.get(), 0, SEEK_END), 0);
  std::string tail(std::min<uint64_t>(size, kLongestLabel), '\0');
  if (tail.size() < sizeof(Footer) + 4 ||
      ::pread(file.get(), tail.data(), tail.size(), size - std::ssize(tail)) != std::ssize(tail)) {
    return std::nullopt;
  }
  const auto footer = load<Footer>(&tail[tail.size() - 4 - sizeof(Footer)]);
  const uint64_t length =
      uint64_t{footer.place_bytes} + footer.version_bytes + footer.tenant_bytes + sizeof(Footer);
  if (length + 4 > tail.size()) return std::nullopt;
  const std::string text = tail.substr(tail.size() - 4 - length, length);
  if ((crc32c(text) ^ salt_of(slot)) != load<uint32_t>(&tail[tail.size() - 4])) return std::nullopt;
  BlockLabel label{{text.substr(0, footer.place_bytes),
                    text.substr(footer.place_bytes, footer.version_bytes), footer.size},
                   footer.index,
                   text.substr(footer.place_bytes + footer.version_bytes, footer.tenant_bytes),
                   footer.present};
  if (label.index >= label.object.blocks()) return std::nullopt;
  label.present &= slices_of({0, label.object.bytes_in(label.index)});
  return label.present == 0 ? std::nullopt : std::optional(label);
}

}  // namespace

BlockFile::BlockFile(std::shared_ptr<const Descriptor> file, uint64_t start, uint64_t slot,
                     uint64_t bytes)
    : file_(std::move(file)), start_(start), salt_(salt_of(slot)), bytes_(bytes) {}

void BlockFile::read_exactly(uint64_t offset, std::span<char> out) const {
  while (!out.empty()) {
    const ssize_t count =
        ::pread(descriptor(), out.data(), out.size(), static_cast<off_t>(start_ + offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw system_error(errno, "read", "a cached block");
    if (count == 0) throw Error(Code::kCorrupt, "a cached block is cut short");
    out = out.subspan(count);
    offset += count;
  }
}

void BlockFile::write_exactly(uint64_t offset, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        ::pwrite(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(start_ + offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw system_error(errno, "write", "a cached block");
    bytes.remove_prefix(count);
    offset += count;
  }
}

void BlockFile::write(uint64_t offset, std::string_view bytes) const {
  std::string sums;
  for (uint64_t at = 0; at < bytes.size(); at += kPiece)
    append_value(sums, crc32c(bytes.substr(at, kPiece)) ^ salt_);
  write_exactly(offset, bytes);
  write_exactly(sums_at(bytes_) + (offset / kPiece * 4), sums);
}

void BlockFile::write_label(const BlockLabel& label) const {
  std::string text = label.object.place + label.object.version + label.tenant;
  append_value(text, Footer{label.object.size, label.index, label.present,
                            static_cast<uint16_t>(label.object.place.size()),
                            static_cast<uint16_t>(label.object.version.size()),
                            static_cast<uint32_t>(label.tenant.size())});
  append_value(text, crc32c(text) ^ salt_);
  write_exactly(label_at(bytes_), text);
  // The tenant's name may have been longer.
  std::ignore = ::ftruncate(descriptor(), static_cast<off_t>(label_at(bytes_) + text.size()));
}

std::vector<uint32_t> BlockFile::sums_of(Interval range) const {
  std::vector<uint32_t> sums(divide_up(range.end, kPiece) - (range.begin / kPiece));
  read_exactly(sums_at(bytes_) + (range.begin / kPiece * 4),
               {reinterpret_cast<char*>(sums.data()), sums.size() * 4});
  for (uint32_t& sum : sums) sum ^= salt_;
  return sums;
}

std::string BlockFile::read(Interval range) const {
  const Interval wide{range.begin / kPiece * kPiece, std::min(sums_at(range.end), bytes_)};
  std::string bytes(wide.size(), '\0');
  read_exactly(wide.begin, bytes);
  const std::vector<uint32_t> sums = sums_of(wide);
  for (size_t i = 0; i < sums.size(); ++i) {
    if (crc32c(std::string_view(bytes).substr(i * kPiece, kPiece)) != sums[i])
      throw Error(Code::kCorrupt, "a cached block does not match its checksum");
  }
  bytes.resize(range.end - wide.begin);
  bytes.erase(0, range.begin - wide.begin);
  return bytes;
}

uint32_t BlockFile::crc_of(Interval range) const {
  const Interval whole{sums_at(range.begin), range.end / kPiece * kPiece};
  if (whole.begin >= whole.end) return crc32c(read(range));
  uint32_t crc = range.begin < whole.begin ? crc32c(read({range.begin, whole.begin})) : 0;
  for (const uint32_t sum : sums_of(whole)) crc = join_crc32c_4096(crc, sum);
  if (whole.end == range.end) return crc;
  return join_crc32c(crc, crc32c(read({whole.end, range.end})), range.end - whole.end);
}

BlockShelf::BlockShelf(std::string folder) : folder_(std::move(folder)) {
  if (folder_.empty()) {
    const int number = ::memfd_create("headrace-blocks", MFD_CLOEXEC);
    if (number < 0) throw system_error(errno, "create", "the cache in memory");
    memory_ = std::make_shared<const Descriptor>(number);
    return;
  }
  next_slot_ = first_slot_ = wall_time_us();
}

uint64_t BlockShelf::cost_of(Slices slices, uint64_t bytes) {
  return slices == 0 ? 0 : sums_at(bytes_of(slices, bytes)) + kPiece;
}

std::string BlockShelf::path_of(uint64_t slot) const {
  return fmt::format("{}/{:02x}/{:x}", folder_, slot % kFolders, slot);
}

BlockFile BlockShelf::open(uint64_t slot, uint64_t bytes, bool to_write) const {
  if (memory_) return {memory_, slot * kSlotStride, slot, bytes};
  const std::string path = path_of(slot);
  const auto open_file = [&] {
    return std::make_shared<const Descriptor>(path, to_write ? O_WRONLY | O_CREAT : O_RDONLY,
                                              "open");
  };
  try {
    return {open_file(), 0, slot, bytes};
  } catch (const Error& problem) {
    if (!to_write || problem.code() != Code::kNotFound) throw;
  }
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  return {open_file(), 0, slot, bytes};
}

void BlockShelf::free(uint64_t slot) const noexcept {
  if (memory_) {
    ::fallocate(memory_->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(slot * kSlotStride), kSlotStride);
  } else {
    ::unlink(path_of(slot).c_str());
  }
}

void BlockShelf::scan(const std::function<void(uint64_t, const BlockLabel&)>& visit) const {
  std::error_code failure;
  for (std::filesystem::recursive_directory_iterator entry(folder_, failure), end;
       !failure && entry != end; entry.increment(failure)) {
    check_interrupt();
    const std::string name = entry->path().filename();
    uint64_t slot = 0;
    std::from_chars(name.data(), name.data() + name.size(), slot, 16);
    if (entry->path() != path_of(slot) || (slot >= first_slot_ && slot < next_slot_)) continue;
    std::optional<BlockLabel> label;
    try {
      // A clock that was set back would give such a slot out again.
      if (slot < first_slot_) label = read_label(entry->path(), slot);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is removed.
    }
    if (label) {
      visit(slot, *label);
    } else {
      free(slot);
    }
  }
}

}  // namespace headrace
