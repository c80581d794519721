#include "checkpoint/sums.h"

#include "base/checksum.h"

namespace headrace::checkpoint {
namespace {

constexpr std::string_view kMagic{"HRSUMS\1\0", 8};  // The last two are the version.

}  // namespace

uint64_t piece_bytes(uint64_t tensor_bytes) {
  return std::clamp(std::bit_floor(tensor_bytes / 512), uint64_t{512}, 32 * kKiB);
}

uint32_t salt_of(std::string_view id, std::string_view shard_name) {
  return crc32c(fmt::format("{}/{}", id, shard_name));
}

std::string SumsHead::encode(uint32_t salt) const {
  std::string bytes(kMagic);
  append_value(bytes, shard_bytes);
  append_value(bytes, header_bytes);
  append_value(bytes, header_crc);
  append_value(bytes, crc32c(bytes) ^ salt);
  return bytes;
}

SumsHead SumsHead::decode(std::string_view bytes, uint32_t salt, std::string_view origin) {
  if (bytes.size() >= kBytes) {
    const SumsHead head{load<uint64_t>(&bytes[8]), load<uint64_t>(&bytes[16]),
                        load<uint32_t>(&bytes[24])};
    if (bytes.starts_with(head.encode(salt)) && head.header_bytes <= head.shard_bytes &&
        head.header_bytes <= kLargestHeaderBytes) {
      return head;
    }
  }
  throw Error(Code::kCorrupt, "{}: is damaged, or belongs to another shard or checkpoint", origin);
}

Summer::Summer(std::string_view header, std::span<const Stored> tensors)
    : head_{header.size(), header.size(), crc32c(header)} {
  size_t count = 0;
  for (const Stored& tensor : tensors) {
    head_.shard_bytes = tensor.begin + tensor.bytes();
    tensors_.push_back({{tensor.begin, head_.shard_bytes}, count});
    count += piece_count(tensor.bytes());
  }
  sums_.resize(count);
}

void Summer::add(uint64_t offset, std::string_view bytes) {
  const uint64_t end = offset + bytes.size();
  auto tensor =
      std::ranges::upper_bound(tensors_, offset, {}, [](const Tensor& t) { return t.range.end; });
  for (; tensor != tensors_.end() && tensor->range.begin < end; ++tensor) {
    const Interval range = tensor->range;
    const uint64_t piece = piece_bytes(range.size());
    for (uint64_t at = std::max(offset, range.begin); at < std::min(end, range.end);) {
      const uint64_t number = (at - range.begin) / piece;
      const uint64_t piece_begin = range.begin + (number * piece);
      const uint64_t piece_end = std::min(piece_begin + piece, range.end);
      const uint64_t size = std::min(piece_end, end) - at;
      const uint32_t crc = crc32c(bytes.substr(at - offset, size));
      if (size == piece_end - piece_begin) {
        sums_[tensor->first_sum + number] = crc;
      } else {
        const std::lock_guard lock(mutex_);
        fragments_.push_back({at, size, tensor->first_sum + number, crc});
      }
      at += size;
    }
  }
}

std::string Summer::encode(uint32_t salt) {
  std::ranges::sort(fragments_, {}, &Fragment::offset);
  for (const Fragment& fragment : std::exchange(fragments_, {})) {
    sums_[fragment.sum] = join_crc32c(sums_[fragment.sum], fragment.crc, fragment.bytes);
  }
  std::string bytes = head_.encode(salt);
  for (const uint32_t sum : sums_) append_value(bytes, sum ^ salt);
  return bytes;
}

}  // namespace headrace::checkpoint
