// The work of decoding one item, wherever it is done.
#pragma once

#include "base/buffer_pool.h"
#include "loader/media/media_source.h"

namespace headrace {

// A larger item is read in pieces as it is decoded, and never by a node.
inline constexpr uint64_t kLargestWholeItem = 32 * kMiB;

struct Decoding {
  std::shared_ptr<const MediaSource> source;
  uint64_t document = 0;
  uint64_t epoch = 0;
  uint32_t element = 0;
  std::shared_ptr<const OpenSample> sample;
  uint32_t part = 0;
  media::Job job;
  std::string hash;
  uint64_t cost = 0;

  Decoding(std::shared_ptr<const MediaSource> from, const LaidOut& laid_out, uint32_t number);

  uint64_t stored_bytes() const { return sample->sample().parts[part].bytes; }
  uint64_t result_bytes() const { return job.result_bytes(); }
  media::Timeline timeline() const {
    return job.kind == media::Kind::kVideo ? sample->timeline(part) : media::Timeline();
  }
  // Why it cannot be decoded, if that is known already.
  std::string problem() const;
  // Its bytes, or nothing if they are too many.
  std::string read() const;
  // `bytes` are what `read` gave. `explain` takes what it throws.
  void decode(std::string_view bytes, std::span<char> out) const;
  // The message for a failure that is the bytes' own fault. Any other is thrown, naming the item.
  std::string explain(const std::exception_ptr& failure) const;
};

}  // namespace headrace
