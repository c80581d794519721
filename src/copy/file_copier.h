// Makes one file equal to another, and checks that it is.
#pragma once

#include <atomic>
#include <functional>

#include "copy/bandwidth.h"
#include "copy/copy_journal.h"
#include "copy/sums.h"
#include "store/read_ahead.h"

namespace headrace {

// One version of a file.
struct FileVersion {
  // A local file is looked at anew.
  FileVersion(std::shared_ptr<Store> store, ObjectInfo listed);

  Place place;
  ObjectInfo info;
  int64_t changed_ns = 0;  // Of a local file.
  // Whether any later change gives another version. One in the same tick of a file system's clock
  // does not.
  bool is_settled = true;
};

// Thread-safe. All its copies share one limit on bandwidth and one budget for reading ahead.
class FileCopier {
 public:
  struct Hooks {
    std::function<void(uint64_t bytes)> moved;
    std::function<void()> before_commit;
  };

  FileCopier(uint64_t bytes_per_second, const std::string& cache_folder, bool dry_run);
  ~FileCopier();
  FileCopier(const FileCopier&) = delete;
  FileCopier& operator=(const FileCopier&) = delete;

  // Whether both hold the same bytes: by the journal, by stored checksums, or by reading.
  bool are_equal(const FileVersion& source, const FileVersion& existing);

  // Throws kCorrupt, and leaves no object, if what was read or what landed is wrong. Throws
  // kChanged, and removes nothing, if another writer has put other bytes there.
  void copy(const FileVersion& source, const Place& destination, const Hooks& hooks);

 private:
  enum class Pace : std::uint8_t { kAlways, kIfRemote };

  struct Sent {
    Sums sums;
    std::string version;  // The one that it made, if the store says.
  };

  Sums read(const FileVersion& file, ExtraSums extras, Pace pace,
            const std::function<void(std::string_view)>& take = {});
  Sent write(const FileVersion& source, const Place& destination, const Hooks& hooks);
  void check_landed(const FileVersion& source, const Place& destination, const Sent& sent);
  void record(const FileVersion& source, const FileVersion& destination);

  Bandwidth bandwidth_;
  ReadAhead read_ahead_;
  CopyJournal journal_;
  std::atomic<bool> destination_has_crc_{false};
  std::atomic<bool> noted_local_file_{false};
};

}  // namespace headrace
