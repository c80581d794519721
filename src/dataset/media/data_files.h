// Reads the files that hold a media dataset's samples, and keeps the latest of them open.
#pragma once

#include <atomic>

#include "dataset/media/entry.h"
#include "dataset/media/media_dataset.h"
#include "dataset/media/recent.h"

namespace headrace::media_index {

// Thread-safe.
class DataFiles {
 public:
  DataFiles(Place folder, Opener opener);

  // Of a holder's path.
  Place resolve(const std::string& path) const;

  // Fills `out`, again and past any cache while that may help, until `is_right`. False if it never
  // is. Throws kCorrupt for a file that is too short, or has not the size that `range` gives.
  bool read(const StoredRange& range, std::span<char> out,
            const std::function<bool()>& is_right) const;

  // The same for what a packed range unpacks to. Null if that is never right.
  std::shared_ptr<const std::string> read_packed(
      const StoredRange& range, const Location& location,
      const std::function<bool(std::string_view)>& is_right) const;

  void fetch(const StoredRange& range) const;

 private:
  void with_reader(const StoredRange& range, const std::function<void(const Reader&)>& use) const;

  Place folder_;
  Opener opener_;
  mutable Recent<Place> places_;
  mutable Recent<Reader> readers_;
  mutable Recent<std::string> pages_;
  // The files have been copied since they were indexed, so each must be looked up.
  mutable std::atomic<bool> has_old_versions_{false};
};

}  // namespace headrace::media_index
