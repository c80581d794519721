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
  add({offset, offset + bytes.size()}, [&](Interval range, uint64_t piece) {
    std::vector<uint32_t> crcs;
    for (uint64_t at = range.begin; at < range.end; at += piece)
      crcs.push_back(crc32c(bytes.substr(at - offset, std::min(piece, range.end - at))));
    return crcs;
  });
}

void Summer::add(Interval part, const PieceCrcs& crcs) {
  std::vector<Fragment> wholes;
  std::vector<Fragment> fragments;
  auto tensor = std::ranges::upper_bound(tensors_, part.begin, {},
                                         [](const Tensor& t) { return t.range.end; });
  for (; tensor != tensors_.end() && tensor->range.begin < part.end; ++tensor) {
    const Interval range = tensor->range;
    const uint64_t piece = piece_bytes(range.size());
    const uint64_t end = std::min(part.end, range.end);
    for (uint64_t at = std::max(part.begin, range.begin); at < end;) {
      const uint64_t inside = (at - range.begin) % piece;
      const uint64_t until = inside == 0 ? end : std::min(end, at + piece - inside);
      for (const uint32_t crc : crcs({at, until}, piece)) {
        const uint64_t size = std::min(piece, until - at);
        const bool is_whole = inside == 0 && size == std::min(piece, range.end - at);
        (is_whole ? wholes : fragments)
            .push_back({at, size, tensor->first_sum + ((at - range.begin) / piece), crc});
        at += size;
      }
    }
  }
  for (const Fragment& whole : wholes) sums_[whole.sum] = whole.crc;
  const std::lock_guard lock(mutex_);
  fragments_.insert(fragments_.end(), fragments.begin(), fragments.end());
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
