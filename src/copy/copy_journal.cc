#include "copy/copy_journal.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/checksum.h"
#include "base/error.h"
#include "base/settings.h"
#include "store/place.h"

namespace headrace {
namespace {

// Four million entries in 64 MiB. Another layout or digest needs another name.
constexpr std::string_view kFolderName = "copies-v1";
constexpr uint64_t kBuckets = 128 * kKiB;

struct Slot {
  uint32_t destination = 0;  // So that a new copy takes the place of the last.
  std::array<uint32_t, 3> versions{};

  bool operator==(const Slot&) const = default;
};
using Bucket = std::array<Slot, 32>;

uint32_t word_of(const std::string& digest, size_t number) {
  uint32_t word = 0;
  std::from_chars(&digest[8 * number], &digest[8 * number] + 8, word, 16);
  return word;
}

struct Position {
  Position(std::string_view destination, std::string_view versions) {
    const std::string where = digest_of(destination);
    const std::string what = digest_of(where + std::string(versions));
    offset = static_cast<off_t>(word_of(where, 0) % kBuckets * sizeof(Bucket));
    slot = {word_of(where, 1), {word_of(what, 0), word_of(what, 1), word_of(what, 2)}};
  }

  Bucket read(const Descriptor& table) const {
    Bucket bucket{};
    return ::pread(table.get(), bucket.data(), sizeof bucket, offset) < 0 ? Bucket{} : bucket;
  }

  off_t offset;
  Slot slot;
};

std::unique_ptr<Descriptor> try_open(const std::string& path, int flags) {
  try {
    return std::make_unique<Descriptor>(path, flags | O_NOFOLLOW | O_NONBLOCK, "open");
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

CopyJournal::CopyJournal(const std::string& cache_folder, bool read_only) {
  if (cache_folder.empty()) return;
  folder_ = fmt::format("{}/{}", cache_folder, kFolderName);
  if (read_only) {
    table_ = try_open(folder_ + "/finished", O_RDONLY);
    return;
  }
  try {
    // If this makes the host's cache folder, that must be private.
    make_folders(Place{nullptr, cache_folder}.parent().key);
    ::mkdir(cache_folder.c_str(), 0700);
    make_folders(folder_);
    table_ =
        std::make_unique<Descriptor>(folder_ + "/finished", O_RDWR | O_CREAT | O_NOFOLLOW, "open");
  } catch (const Error& problem) {
    warn(fmt::format("{}; the next copy will have to compare the files", problem.what()));
  }
}

bool CopyJournal::has(std::string_view destination, std::string_view versions) const {
  const Position position(destination, versions);
  return table_ && std::ranges::count(position.read(*table_), position.slot) > 0;
}

void CopyJournal::record(std::string_view destination, std::string_view versions) {
  if (!table_) return;
  const Position position(destination, versions);
  const std::lock_guard lock(mutex_);
  const Bucket bucket = position.read(*table_);
  size_t index =
      std::ranges::find_if(bucket,
                           [&](const Slot& slot) {
                             return slot.destination == position.slot.destination || slot == Slot();
                           }) -
      bucket.begin();
  if (index == bucket.size()) index = position.slot.destination % bucket.size();
  [[maybe_unused]] const ssize_t written =
      ::pwrite(table_->get(), &position.slot, sizeof(Slot),
               position.offset + static_cast<off_t>(index * sizeof(Slot)));
}

CopyJournal::Flag CopyJournal::raise_flag(std::string_view destination) const {
  return Flag(table_ ? fmt::format("{}/{}.writing", folder_, digest_of(destination)) : "");
}

CopyJournal::Flag::Flag(std::string path) : path_(std::move(path)) {
  if (path_.empty()) return;
  file_ = try_open(path_, O_RDWR | O_CREAT | O_EXCL);
  if (!file_) {
    file_ = try_open(path_, O_RDWR);
    follows_a_death_ = file_ && ::flock(file_->get(), LOCK_EX | LOCK_NB) == 0;
  }
}

void CopyJournal::Flag::share() const {
  while (file_ && ::flock(file_->get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    sleep_interruptibly(kInterruptInterval);
  }
}

CopyJournal::Flag::~Flag() {
  if (file_ && !path_.empty() && ::flock(file_->get(), LOCK_EX | LOCK_NB) == 0) {
    ::unlink(path_.c_str());
  }
}

}  // namespace headrace
