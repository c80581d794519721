#include "copy/file_copier.h"

#include <thread>

#include "base/error.h"
#include "copy/leftovers.h"
#include "store/links.h"
#include "store/local_tree.h"

namespace headrace {
namespace {

constexpr std::chrono::nanoseconds kKernelTick = std::chrono::milliseconds(15);
constexpr std::chrono::nanoseconds kCoarseTick = std::chrono::seconds(2);
// Larger objects are written in parts, and have no MD5.
constexpr uint64_t kLargestWithMd5 = 16 * kMiB;
constexpr int kMostAttempts = 3;

bool has_coarse_clock(const FileVersion& file) {
  return !file.place.is_remote() && file.changed_ns % 10'000'000 == 0;
}

std::string name_of(const Place& place) { return place.store->server() + " " + place.key; }

std::string versions_of(const FileVersion& source, const FileVersion& destination) {
  return fmt::format("{} {} {}\n{} {} {}\n{}", source.info.size, source.info.version,
                     source.changed_ns, destination.info.size, destination.info.version,
                     destination.changed_ns, name_of(source.place));
}

Sums stored_sums(const FileVersion& file) { return {file.place.store->checksums(file.info), ""}; }

bool is_known(const Sums& sums) {
  const StoredChecksums& stored = sums.stored;
  return stored.crc32c || stored.crc32 || stored.crc64nvme || !stored.md5.empty();
}

// To skip a file, an MD5 is worth its time.
ExtraSums extras_to_compare(const Sums& other) {
  return other.stored.md5.empty() ? extras_to_match(other.stored) : ExtraSums{.md5 = true};
}

// Within a volume, the two files come to share their bytes.
bool try_cloning(const FileVersion& source, const Place& destination,
                 const FileCopier::Hooks& hooks) {
  if (!is_in_volume(destination.key) ||
      volume_root_of(source.place.key) != volume_root_of(destination.key)) {
    return false;
  }
  if (hooks.before_commit) hooks.before_commit();
  if (!destination.store->clone(source.info, destination.key)) return false;
  if (hooks.moved) hooks.moved(source.info.size);
  return true;
}

// For a destination that holds the wrong bytes. Only the version that was `made` here is removed.
[[noreturn]] void reject(const Place& destination, const std::string& made) {
  if (made.empty()) {
    throw Error(Code::kCorrupt, "{}: was damaged, or replaced by another writer, and is kept",
                destination.key)
        .with_hint("copy it again");
  }
  if (destination.stat().value_or(ObjectInfo()).version != made) {
    throw Error(Code::kChanged, "{}: was replaced by another writer", destination.key);
  }
  destination.remove();
  throw Error(Code::kCorrupt, "{}: did not hold the bytes that were sent, and is removed",
              destination.key)
      .with_hint("copy it again");
}

}  // namespace

FileVersion::FileVersion(std::shared_ptr<Store> store, ObjectInfo listed)
    : place{std::move(store), listed.key}, info(std::move(listed)) {
  if (place.is_remote()) {
    is_settled = !info.version.empty();
    return;
  }
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  LocalEntry entry = look_at(place.key, Links::kFollow);
  info = std::move(entry.info);
  changed_ns = entry.changed_ns;
  is_settled = now - std::chrono::nanoseconds(changed_ns) >
               (has_coarse_clock(*this) ? kCoarseTick : kKernelTick);
}

FileCopier::FileCopier(uint64_t bytes_per_second, const std::string& cache_folder, bool dry_run)
    : bandwidth_(bytes_per_second),
      read_ahead_({.largest_piece_bytes = bandwidth_.step_bytes(8 * kMiB)}),
      journal_(cache_folder, dry_run) {}

// What was just written settles before anyone is told that the copy is over.
FileCopier::~FileCopier() {
  if (noted_local_file_) std::this_thread::sleep_for(kKernelTick);
}

void FileCopier::record(const FileVersion& source, const FileVersion& destination) {
  if (!source.is_settled) return;
  if (!destination.is_settled) {
    if (destination.place.is_remote() || has_coarse_clock(destination)) return;
    noted_local_file_ = true;
  }
  journal_.record(name_of(destination.place), versions_of(source, destination));
}

Sums FileCopier::read(const FileVersion& file, ExtraSums extras, Pace pace,
                      const std::function<void(std::string_view)>& take) {
  std::shared_ptr<Reader> reader = file.place.store->open_version(file.info);
  if (pace == Pace::kAlways || reader->is_remote()) reader = bandwidth_.pace(std::move(reader));
  const uint64_t size = file.info.size;
  std::string buffer(std::min(size, bandwidth_.step_bytes(kMiB)), '\0');
  if (size > buffer.size()) reader = read_ahead_.wrap(std::move(reader));
  Summer summer(extras);
  for (uint64_t at = 0; at < size; at += buffer.size()) {
    check_interrupt();
    buffer.resize(std::min(buffer.size(), size - at));
    reader->read(at, buffer);
    summer.update(buffer);
    if (take) take(buffer);
  }
  reader->check_unchanged();
  return summer.finish();
}

bool FileCopier::are_equal(const FileVersion& source, const FileVersion& existing) {
  if (source.info.size != existing.info.size) return false;
  if (source.info.size == 0) return true;
  if (journal_.has(name_of(existing.place), versions_of(source, existing))) return true;
  Sums ours = stored_sums(source);
  Sums theirs = stored_sums(existing);
  if (!agree(ours, theirs).has_value() && !is_known(ours)) {
    ours = read(source, extras_to_compare(theirs), Pace::kIfRemote);
  }
  if (!agree(ours, theirs).has_value()) {
    theirs = read(existing, extras_to_compare(ours), Pace::kIfRemote);
  }
  if (!agree(ours, theirs).value_or(false)) return false;
  record(source, existing);
  return true;
}

FileCopier::Sent FileCopier::write(const FileVersion& source, const Place& destination,
                                   const Hooks& hooks) {
  const Sums expected = stored_sums(source);
  ExtraSums extras = extras_to_match(expected.stored);
  if (destination.is_remote() && !is_in_volume(destination.key) && !destination_has_crc_ &&
      source.info.size <= kLargestWithMd5) {
    extras.md5 = true;
  }
  const auto writer = destination.create();
  writer->expect_size(source.info.size);
  Sums sent = read(source, extras, Pace::kAlways, [&](std::string_view bytes) {
    writer->append(bytes);
    if (hooks.moved) hooks.moved(bytes.size());
  });
  if (!agree(expected, sent).value_or(true)) {
    throw Error(Code::kCorrupt, "{}: the bytes read do not match its stored checksum",
                source.place.key)
        .with_hint("copy it again; if that fails too, the source is damaged");
  }
  if (hooks.before_commit) hooks.before_commit();
  writer->commit();
  return {std::move(sent), writer->version()};
}

void FileCopier::check_landed(const FileVersion& source, const Place& destination,
                              const Sent& sent) {
  const std::optional<ObjectInfo> info = destination.stat();
  if (!info || info->is_folder) {
    throw Error(Code::kChanged, "{}: was gone as soon as it was written", destination.key);
  }
  const FileVersion landed(destination.store, *info);
  std::optional<bool> is_right = false;
  if (landed.info.size == source.info.size) {
    const Sums stored = stored_sums(landed);
    if (stored.stored.crc32c) destination_has_crc_ = true;
    is_right = agree(sent.sums, stored);
    if (!is_right.has_value()) is_right = agree(sent.sums, read(landed, {}, Pace::kIfRemote));
  }
  if (!is_right.value_or(false)) reject(destination, sent.version);
  record(source, landed);
}

void FileCopier::copy(const FileVersion& source, const Place& destination, const Hooks& hooks) {
  if (try_cloning(source, destination, hooks)) return;
  Sent sent;
  if (destination.is_remote()) {
    // A remote store cannot tell a dead writer from a slow one, but this host can.
    CopyJournal::Flag flag = journal_.raise_flag(name_of(destination));
    try {
      if (flag.follows_a_death()) clear_leftovers_at(destination, Duration::zero());
      flag.share();
      sent = write(source, destination, hooks);
    } catch (const Error& problem) {
      if (problem.code() == Code::kIo || problem.code() == Code::kCancelled) flag.keep();
      throw;
    }
  } else {
    sent = write(source, destination, hooks);
  }
  // Another copy of the same files may replace it while it is checked.
  for (int attempt = 1;; ++attempt) {
    try {
      check_landed(source, destination, sent);
      return;
    } catch (const Error& problem) {
      if (problem.code() != Code::kChanged || attempt == kMostAttempts) throw;
    }
  }
}

}  // namespace headrace
