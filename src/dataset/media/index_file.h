// One file of a media index: its samples' annexes, their records in groups, and a table of where
// each group starts in both. Samples are numbered from the file's first.
#pragma once

#include "dataset/checked_file.h"
#include "dataset/media/media_dataset.h"
#include "dataset/media/recent.h"
#include "dataset/media/records.h"

namespace headrace::media_index {

// "index-00012.dat", and its checksums.
Place index_file_of(const Place& folder, size_t number);
Place index_sums_of(const Place& folder, size_t number);
bool is_index_name(std::string_view name);

// Thread-safe.
class IndexFile {
 public:
  using Pieces = Recent<std::string>;

  // Throws kCorrupt unless both files have the sizes that `info` gives. With `pieces`, neighbouring
  // samples share their small reads.
  IndexFile(const Place& folder, size_t number, const IndexFileInfo& info,
            std::shared_ptr<Pieces> pieces = nullptr);

  // Steps a decoder to each sample in turn. It is also given where that sample's annex lies.
  void walk(Interval samples,
            const std::function<void(uint64_t, GroupDecoder&, Interval annex)>& visit) const;
  Entry read(uint64_t sample) const;

  // What `read` fetches for those samples.
  std::vector<StoredRange> ranges_of(Interval samples) const;

 private:
  struct Start {
    uint64_t annex = 0;
    uint64_t record = 0;
  };

  std::string_view read_bytes(Interval range, std::string& scratch) const;
  Interval table_of(Interval groups) const;
  // In the file, of each group and of the one after.
  std::vector<Start> starts_of(Interval groups) const;

  Place data_;
  Place sums_;
  IndexFileInfo info_;
  CheckedFile file_;
  size_t number_;
  std::shared_ptr<Pieces> pieces_;
};

// Nothing is left of the file unless it is finished.
class IndexFileWriter {
 public:
  IndexFileWriter(const Place& folder, size_t number);

  void add(const Entry& entry);
  bool is_full() const;
  IndexFileInfo finish();

 private:
  void start_group();
  void flush();

  Place sums_;
  std::unique_ptr<Writer> writer_;
  Checksummer checksummer_;
  IndexFileInfo info_;
  GroupEncoder group_;
  std::string unwritten_;
  std::string records_;
  std::string table_;
};

}  // namespace headrace::media_index
