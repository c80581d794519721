// Reads one part for the indexer, and sums its bytes as they pass.
#pragma once

#include "prepare/media/raw_sample.h"

namespace headrace::media_index {

class PartBytes {
 public:
  // Loads `content` unless it is large. It keeps the reference.
  PartBytes(Content& content, Interval range);

  uint64_t size() const { return size_; }
  // Null if it is large.
  const std::string* loaded() const { return bytes_; }
  std::string start();
  // It must not outlive this.
  media::Input input();

  // Reads what has not passed yet, and gives the annex its digest and checksums.
  void finish(Annex& annex);

 private:
  void read(uint64_t offset, std::span<char> out);
  void catch_up(uint64_t end);
  void sum(std::string_view bytes);

  const std::string* bytes_ = nullptr;
  std::shared_ptr<const Reader> file_;
  uint64_t begin_;
  uint64_t size_;
  uint64_t summed_ = 0;
  Digest digest_;
  std::vector<uint32_t> checksums_;
};

}  // namespace headrace::media_index
