#include "dataset/shard_writer.h"

namespace headrace {

ShardWriter::ShardWriter(const Place& folder, size_t number, TokenType type, bool has_mask)
    : prefix_(folder / shard_name(number)),
      type_(type),
      width_(width_of(type)),
      tokens_(prefix_.with_suffix(".bin").create()),
      mask_(has_mask ? prefix_.with_suffix(".mask").create() : nullptr) {}

void ShardWriter::add(std::string_view stored, RecordAt origin, std::string_view loss) {
  if (mask_) add_to_mask(loss);
  lengths_.push_back(static_cast<uint32_t>(stored.size() / width_));
  origins_.add(origin);
  token_bytes_ += stored.size();
  if (buffer_.append(stored).size() >= 256 * kKiB) flush(false);
}

void ShardWriter::add_to_mask(std::string_view loss) {
  for (const char carries : loss) {
    const uint64_t bit = mask_bits_++ % 8;
    if (bit == 0) mask_buffer_.push_back('\0');
    if (carries != 0) mask_buffer_.back() = static_cast<char>(mask_buffer_.back() | (1 << bit));
  }
}

void ShardWriter::flush(bool at_end) {
  tokens_checksummer_.update(buffer_);
  tokens_->append(buffer_);
  buffer_.clear();
  if (!mask_) return;
  const size_t whole = mask_buffer_.size() - (at_end || mask_bits_ % 8 == 0 ? 0 : 1);
  mask_checksummer_.update({mask_buffer_.data(), whole});
  mask_->append({mask_buffer_.data(), whole});
  mask_buffer_.erase(0, whole);
}

ShardInfo ShardWriter::finish() {
  flush(true);
  ShardInfo info{.pair = std::string(prefix_.name()),
                 .documents = lengths_.size(),
                 .tokens = token_bytes_ / width_,
                 .origins_bytes = origins_.bytes().size()};
  const auto index = prefix_.with_suffix(".idx").create();
  Checksummer index_checksummer;
  write_megatron_index(type_, lengths_, [&](std::string_view bytes) {
    index_checksummer.update(bytes);
    index->append(bytes);
    info.index_bytes += bytes.size();
  });
  info.digest =
      shard_digest(tokens_checksummer_, index_checksummer, mask_ ? &mask_checksummer_ : nullptr);
  info.salt = salt_from(info.digest);
  Checksummer origins_checksummer;
  origins_checksummer.update(origins_.bytes());

  tokens_->commit();
  index->commit();
  if (mask_) mask_->commit();
  prefix_.with_suffix(".src").write(origins_.bytes());
  prefix_.with_suffix(".sum").write(
      tokens_checksummer_.take(info.salt, true) + index_checksummer.take(info.salt, true) +
      origins_checksummer.take(info.salt, true) + mask_checksummer_.take(info.salt, true));
  return info;
}

}  // namespace headrace
