// Reads a file from start to end, decompressing gzip and zstd, whatever the file is called.
#pragma once

#include <memory>
#include <string>

#include "base/checksum.h"
#include "store/store.h"

namespace headrace {

class ByteStream {
 public:
  class Decoder;

  explicit ByteStream(std::shared_ptr<const Reader> file);
  ~ByteStream();
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;

  // The next bytes, valid until the next call; none at the end. For a compressed file that is cut
  // short, it gives what there is and then throws kInvalid, with the cause alone. Damage is often
  // found only by the checksum at the end, long after the wrong bytes, so that throws kCorrupt.
  std::string_view read();

  // In place of `read`, for a format that has a footer and is then read forwards with gaps. The
  // stream keeps pace, so that the digest does not cost a second pass.
  void read_stored(uint64_t offset, std::span<char> out);

  const ObjectInfo& info() const { return file_->info(); }

  // How much of the stored file has been read.
  uint64_t position() const { return position_; }

  // Reads the rest without decoding it, and returns the digest of the stored file.
  std::string finish();

 private:
  void fetch(uint64_t end = kNever);

  std::shared_ptr<const Reader> file_;
  uint64_t position_ = 0;
  Digest digest_;
  std::string stored_;
  std::string_view unread_;
  std::unique_ptr<Decoder> decoder_;
  std::string decoded_;
};

}  // namespace headrace
