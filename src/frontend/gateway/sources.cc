#include "frontend/gateway/sources.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/random.h"
#include "store/local_file.h"
#include "volume/sums.h"

namespace headrace::gateway {
namespace {

constexpr uint64_t kFewExtents = 64;
constexpr Duration kKeptTime = std::chrono::seconds(5);
constexpr size_t kMostKept = 1024;
constexpr uint64_t kMostKeptExtents = 200'000;

constexpr uint64_t kPieceBytes = kMiB;
// A client that reads slowly holds its piece, so they shrink when many are held.
constexpr uint64_t kSmallPieceBytes = 32 * kKiB;
constexpr uint64_t kCrowdedBytes = 16 * kMiB;

// A block fits the processor's cache while it is verified.
constexpr uint64_t kBlockBytes = 256 * kKiB;
constexpr uint64_t kLargestFilePieceBytes = 8 * kMiB;
constexpr uint64_t kSmallestFilePieceBytes = 256 * kKiB;
constexpr Duration kVerifiedTime = std::chrono::minutes(1);
constexpr size_t kMostVerified = 1 << 18;

}  // namespace

class Source {
 public:
  Source(Open opened, volume::Contents read)
      : volume(std::move(opened)), contents(std::move(read)) {
    if (contents.inode.size > volume::kLargestInlineBytes)
      pin_ = volume->session().pin(contents.inode.id);
  }

  std::shared_ptr<Reader> reader(Front& front) {
    const std::lock_guard lock(mutex_);
    if (reader_) return reader_;
    const auto direct = volume::make_snapshot(volume->pool(), contents, contents.inode.name);
    return reader_ = pin_ ? front.open(volume->tables(), contents.inode, direct) : direct;
  }

  const Open volume;
  const volume::Contents contents;

 private:
  std::shared_ptr<void> pin_;
  std::mutex mutex_;
  std::shared_ptr<Reader> reader_;
};

Sources::Sources(const FrontSettings& settings)
    : front_(settings), sweeper_([this] { return sweep(); }) {}

Sources::~Sources() = default;

std::shared_ptr<Source> Sources::open(const Open& volume, volume::Scope& scope,
                                      const volume::Inode& file) {
  const auto fresh = [&] {
    return std::make_shared<Source>(volume, volume::Contents{file, checked_extents(scope, file)});
  };
  const bool is_far = file.size > kPieceBytes && volume->pool()->has_remote_member();
  if (file.extents <= kFewExtents && !is_far) return fresh();
  const Key key{volume->description().id, file.id, file.version};
  std::unique_lock lock(mutex_);
  if (const auto found = kept_.find(key); found != kept_.end()) {
    found->second.used_at = Clock::now();
    return found->second.source;
  }
  lock.unlock();
  const std::shared_ptr<Source> source = fresh();
  lock.lock();
  if (kept_.size() < kMostKept && kept_extents_ < kMostKeptExtents &&
      kept_.try_emplace(key, Kept{source, Clock::now()}).second) {
    kept_extents_ += file.extents;
  }
  return source;
}

bool Sources::is_in_memory(const Source& source) {
  const volume::Contents& contents = source.contents;
  return contents.inode.size <= volume::kLargestInlineBytes &&
         std::ranges::all_of(contents.extents.all(),
                             [](const volume::Extent& extent) { return extent.object == 0; });
}

void Sources::drop_kept(const std::function<bool(const Kept&)>& must_go) {
  std::vector<std::shared_ptr<Source>> dropped;  // After the lock is given up.
  const std::lock_guard lock(mutex_);
  std::erase_if(kept_, [&](const auto& entry) {
    if (!must_go(entry.second)) return false;
    kept_extents_ -= dropped.emplace_back(entry.second.source)->contents.inode.extents;
    return true;
  });
}

void Sources::forget(const std::string& volume) {
  drop_kept([&](const Kept& kept) { return kept.source->volume->name() == volume; });
}

Duration Sources::sweep() {
  drop_kept([](const Kept& kept) { return since(kept.used_at) > kKeptTime; });
  const std::lock_guard lock(mutex_);
  std::erase_if(verified_, [](const auto& entry) { return since(entry.second) > kVerifiedTime; });
  return std::chrono::seconds(2);
}

bool Sources::is_verified(uint64_t block) {
  const std::lock_guard lock(mutex_);
  return verified_.contains(block);
}

std::optional<FileRange> Sources::verified_file(const volume::Pool& pool,
                                                const volume::Extent& extent) {
  const std::shared_ptr<const volume::Object> object = pool.object_for(extent);
  const std::optional<std::string> path = pool.local_copy(*object, extent.length);
  if (!path) return std::nullopt;
  const auto file = std::make_shared<Descriptor>(*path, O_RDONLY, "open");
  struct stat status = {};
  if (::fstat(file->get(), &status) != 0 || std::cmp_not_equal(status.st_size, object->size) ||
      extent.start + extent.length > object->size) {
    return std::nullopt;
  }
  const uint64_t identity = mix(mix(mix(status.st_dev, status.st_ino), status.st_ctim.tv_sec),
                                mix(status.st_ctim.tv_nsec, object->id));
  const Interval range{extent.start, extent.start + extent.length};
  Buffer buffer;
  for (uint64_t start = range.begin / kBlockBytes * kBlockBytes; start < range.end;
       start += kBlockBytes) {
    const uint64_t block = mix(identity, start);
    if (is_verified(block)) continue;
    if (!buffer) {
      buffer = buffers_.acquire(kBlockBytes);
      ::posix_fadvise(file->get(), 0, 0, POSIX_FADV_SEQUENTIAL);
    }
    const uint64_t bytes = std::min(kBlockBytes, object->size - start);
    const ssize_t got = ::pread(file->get(), buffer.get(), bytes, static_cast<off_t>(start));
    // The reader says what is wrong.
    if (std::cmp_not_equal(got, bytes) || find_damage(*object, start, {buffer.get(), bytes}))
      return std::nullopt;
    const std::lock_guard lock(mutex_);
    if (verified_.size() < kMostVerified) verified_[block] = Clock::now();
  }
  return FileRange{file->get(), range, file};
}

ReplyPiece Sources::piece(Source& source, Interval range) {
  const volume::Extents extents = source.contents.extents.within(
      {range.begin, range.begin + std::min(range.size(), kLargestFilePieceBytes)});
  const bool starts_in_object =
      !extents.empty() && extents[0].at == range.begin && extents[0].object != 0;
  if (starts_in_object && extents[0].length >= kSmallestFilePieceBytes) {
    try {
      if (auto file = verified_file(*source.volume->pool(), extents[0]))
        return {.file = std::move(*file)};
    } catch (const Error& error) {
      // The reader follows bytes that have moved, and needs no more of an object than is wanted.
      if (error.code() == Code::kCancelled) throw;
    }
  }
  const uint64_t most = buffers_.held_bytes() < kCrowdedBytes ? kPieceBytes : kSmallPieceBytes;
  const uint64_t size = range.size() <= most ? range.size() : most - (range.begin % most);
  const Buffer buffer = buffers_.acquire(size);
  read(source, range.begin, {buffer.get(), size});
  return {.bytes = {buffer.get(), size}, .file = {.owner = buffer}};
}

void Sources::read(Source& source, uint64_t offset, std::span<char> out) {
  source.reader(front_)->read(offset, out);
}

}  // namespace headrace::gateway
