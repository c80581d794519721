#include "checkpoint/shard.h"

#include "base/buffer_pool.h"
#include "base/checksum.h"
#include "base/text.h"
#include "checkpoint/names.h"

namespace headrace::checkpoint {
namespace {

constexpr uint64_t kSumsBlockBytes = kMiB;  // Enough for 8 GiB of large tensors.
constexpr uint64_t kSumBytes = 4;

uint64_t key_of(const std::string& name, DType dtype, const Box& box) {
  std::string facts(dtype.name);
  append_value(facts, box.size.size());
  for (const uint64_t offset : box.offset) append_value(facts, offset);
  for (const uint64_t size : box.size) append_value(facts, size);
  return std::hash<std::string>()(facts + name);
}

}  // namespace

Shard::Shard(const Place& file, std::string_view id, ReadCounts& counts, const Open& open)
    : counts_(counts),
      salt_(salt_of(id, file.name())),
      data_(open(file)),
      sums_(open(file.with_suffix(kSumsSuffix))),
      head_(SumsHead::decode(*sums_block(0), salt_, sums_->info().key)) {
  counts_.requests += 2;
  if (bytes() != head_.shard_bytes) {
    throw Error(Code::kCorrupt, "{}: has {} bytes, and was written with {}", key(),
                format_count(bytes()), format_count(head_.shard_bytes));
  }
  uint64_t sums = 0;
  for (const Stored& tensor : decode_header(read_header(), data_->info())) {
    locations_.push_back({key_of(tensor.name, tensor.dtype, tensor.box),
                          {tensor.begin, tensor.begin + tensor.bytes()},
                          sums});
    sums += piece_count(tensor.bytes());
  }
  std::ranges::sort(locations_, {}, &Location::key);
  if (std::ranges::adjacent_find(locations_, {}, &Location::key) != locations_.end()) {
    throw Error(Code::kCorrupt, "{}: has the same part of a tensor twice", key());
  }
  if (sums_->info().size != SumsHead::kBytes + (sums * kSumBytes)) {
    throw Error(Code::kCorrupt, "{}: has the wrong length for its shard", sums_->info().key);
  }
}

std::string Shard::read_header() const {
  std::string header(head_.header_bytes, '\0');
  read(0, header);
  if (crc32c(header) != head_.header_crc && data_->forget({0, header.size()})) read(0, header);
  if (crc32c(header) != head_.header_crc) {
    throw Error(Code::kCorrupt, "{}: its header is damaged", key());
  }
  return header;
}

const Shard::Location& Shard::find(const std::string& name, DType dtype, const Box& box) const {
  const uint64_t wanted = key_of(name, dtype, box);
  const auto found = std::ranges::lower_bound(locations_, wanted, {}, &Location::key);
  if (found == locations_.end() || found->key != wanted ||
      found->range.size() != volume(box.size) * dtype.width) {
    throw Error(Code::kCorrupt, "{}: lacks the part of tensor {} at {}", key(), quote(name),
                format_shape(box.offset));
  }
  return *found;
}

void Shard::read(uint64_t offset, std::span<char> out) const {
  ++counts_.requests;
  counts_.bytes += out.size();
  data_->read(offset, out);
}

std::shared_ptr<const std::string> Shard::sums_block(uint64_t number) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = sums_blocks_.find(number); found != sums_blocks_.end())
    return found->second;
  const Interval range{number * kSumsBlockBytes,
                       std::min((number + 1) * kSumsBlockBytes, sums_->info().size)};
  ++counts_.requests;
  counts_.bytes += range.size();
  return sums_blocks_[number] = std::make_shared<const std::string>(read_range(*sums_, range));
}

template <typename CrcOf>
std::optional<uint64_t> Shard::first_mismatch(const Location& tensor, uint64_t offset,
                                              uint64_t count, const CrcOf& crc_of) const {
  const uint64_t piece = piece_bytes(tensor.range.size());
  uint64_t sum_at =
      SumsHead::kBytes + ((tensor.first_sum + ((offset - tensor.range.begin) / piece)) * kSumBytes);
  std::shared_ptr<const std::string> block;
  for (uint64_t i = 0; i < count; ++i, sum_at += kSumBytes) {
    if (i == 0 || sum_at % kSumsBlockBytes == 0) block = sums_block(sum_at / kSumsBlockBytes);
    const auto expected = load<uint32_t>(block->data() + (sum_at % kSumsBlockBytes));
    if ((crc_of(i) ^ salt_) != expected) return offset + (i * piece);
  }
  return std::nullopt;
}

bool Shard::matches(const Location& tensor, uint64_t offset, std::span<const uint32_t> crcs) const {
  return !first_mismatch(tensor, offset, crcs.size(), [crcs](uint64_t i) { return crcs[i]; });
}

void Shard::verify(const Location& tensor, std::string_view name, uint64_t offset,
                   std::span<char> bytes) const {
  const std::string_view view(bytes.data(), bytes.size());
  const uint64_t piece = piece_bytes(tensor.range.size());
  const auto compare = [&] {
    return first_mismatch(tensor, offset, divide_up(view.size(), piece),
                          [&](uint64_t i) { return crc32c(view.substr(i * piece, piece)); });
  };
  auto wrong = compare();
  if (wrong && data_->forget({offset, offset + bytes.size()})) {
    {
      const std::lock_guard lock(mutex_);
      sums_blocks_.clear();  // It may be they that were spoilt.
      sums_->forget({0, sums_->info().size});
    }
    read(offset, bytes);
    wrong = compare();
  }
  if (!wrong) return;
  throw Error(
      Code::kCorrupt, "{}: tensor {} is damaged: bytes {} to {} do not match their checksum", key(),
      quote(name), format_count(*wrong), format_count(std::min(*wrong + piece, tensor.range.end)));
}

void Shard::scan(const std::function<void(std::string_view)>& visit) const {
  const std::string header = read_header();
  const std::vector<Stored> tensors = decode_header(header, data_->info());
  visit(header);
  const uint64_t most = std::min(is_remote() ? 64 * kMiB : kMiB, bytes());
  const Buffer buffer = BufferPool(0).acquire(most);
  auto tensor = tensors.begin();
  for (uint64_t begin = header.size(); begin < bytes();) {
    check_interrupt();
    const uint64_t limit = std::min(begin + most, bytes());
    read(begin, {buffer.get(), limit - begin});
    uint64_t at = begin;  // A piece that the buffer cuts is read again with the next.
    for (; tensor != tensors.end(); ++tensor) {
      const Location& location = find(tensor->name, tensor->dtype, tensor->box);
      const uint64_t piece = piece_bytes(location.range.size());
      const uint64_t size =
          location.range.end <= limit ? location.range.end - at : (limit - at) / piece * piece;
      verify(location, tensor->name, at, {buffer.get() + (at - begin), size});
      at += size;
      if (at < location.range.end) break;
    }
    visit({buffer.get(), at - begin});
    begin = at;
  }
}

}  // namespace headrace::checkpoint
