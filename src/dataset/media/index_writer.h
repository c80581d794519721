// Writes a media index's files as its samples come, and adds them up into its manifest.
#pragma once

#include "dataset/media/index_file.h"

namespace headrace::media_index {

class IndexWriter {
 public:
  // `start` has the tokenizer and its ids.
  IndexWriter(Place folder, MediaManifest start);

  void add(const Entry& entry);
  // The manifest, for the caller to write. At least one sample must have been added.
  MediaManifest finish();

 private:
  void note_holder(const Holder& holder);
  void finish_file();

  Place folder_;
  MediaManifest manifest_;
  Fingerprint fingerprint_;
  std::optional<Holder> holder_;
  std::unique_ptr<IndexFileWriter> file_;
};

}  // namespace headrace::media_index
