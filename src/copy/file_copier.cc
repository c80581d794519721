#include "copy/file_copier.h"

#include <thread>

#include "base/error.h"
#include "copy/outage.h"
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

bool is_known(const Sums& sums) { return sums.stored.crc32c || !sums.stored.md5.empty(); }

bool has_only_md5(const Sums& sums) { return is_known(sums) && !sums.stored.crc32c; }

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

Sums FileCopier::read(const FileVersion& file, bool with_md5, Pace pace,
                      const std::function<void(std::string_view)>& take) {
  std::shared_ptr<Reader> reader = file.place.store->open_version(file.info);
  if (pace == Pace::kAlways || reader->is_remote()) reader = bandwidth_.pace(std::move(reader));
  const uint64_t size = file.info.size;
  std::string buffer(std::min(size, bandwidth_.step_bytes(kMiB)), '\0');
  if (size > buffer.size()) reader = read_ahead_.wrap(std::move(reader));
  Summer summer(with_md5);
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
    ours = read(source, !theirs.stored.md5.empty(), Pace::kIfRemote);
  }
  if (!agree(ours, theirs).has_value()) {
    theirs = read(existing, !ours.stored.md5.empty(), Pace::kIfRemote);
  }
  if (!agree(ours, theirs).value_or(false)) return false;
  record(source, existing);
  return true;
}

Sums FileCopier::write(const FileVersion& source, const Place& destination, const Hooks& hooks) {
  const Sums expected = stored_sums(source);
  const bool with_md5 =
      has_only_md5(expected) ||
      (destination.is_remote() && !destination_has_crc_ && source.info.size <= kLargestWithMd5);
  const auto writer = destination.create();
  writer->expect_size(source.info.size);
  Sums sent = read(source, with_md5, Pace::kAlways, [&](std::string_view bytes) {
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
  return sent;
}

void FileCopier::check_landed(const FileVersion& source, const Place& destination,
                              const Sums& sent) {
  const std::optional<ObjectInfo> info = destination.stat();
  if (!info || info->is_folder) {
    throw Error(Code::kChanged, "{}: was gone as soon as it was written", destination.key);
  }
  const FileVersion landed(destination.store, *info);
  std::optional<bool> is_right = false;
  if (landed.info.size == source.info.size) {
    const Sums stored = stored_sums(landed);
    if (stored.stored.crc32c) destination_has_crc_ = true;
    is_right = agree(sent, stored);
    if (!is_right.has_value()) is_right = agree(sent, read(landed, false, Pace::kIfRemote));
  }
  if (!is_right.value_or(false)) {
    destination.remove();
    throw Error(Code::kCorrupt, "{}: did not hold the bytes that were sent, and is removed",
                destination.key)
        .with_hint("copy it again");
  }
  record(source, landed);
}

void FileCopier::copy(const FileVersion& source, const Place& destination, const Hooks& hooks) {
  Sums sent;
  if (destination.is_remote()) {
    // A remote store cannot tell a dead writer from a slow one, but this host can.
    CopyJournal::Flag flag = journal_.raise_flag(name_of(destination));
    try {
      if (flag.follows_a_death()) clear_leftovers(destination, Duration::zero());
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
