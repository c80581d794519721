#include "dataset/shard_writer.h"

namespace headrace {

ShardWriter::ShardWriter(const Place& folder, size_t number, TokenType type)
    : prefix_(folder / shard_name(number)),
      type_(type),
      width_(width_of(type)),
      tokens_(prefix_.with_suffix(".bin").create()) {}

void ShardWriter::add(std::string_view stored, RecordAt origin) {
  lengths_.push_back(static_cast<uint32_t>(stored.size() / width_));
  origins_.add(origin);
  token_bytes_ += stored.size();
  if (buffer_.append(stored).size() >= 256 * kKiB) flush();
}

void ShardWriter::flush() {
  tokens_checksummer_.update(buffer_);
  tokens_->append(buffer_);
  buffer_.clear();
}

ShardInfo ShardWriter::finish() {
  flush();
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
  info.digest = shard_digest(tokens_checksummer_, index_checksummer);
  info.salt = salt_from(info.digest);
  Checksummer origins_checksummer;
  origins_checksummer.update(origins_.bytes());

  tokens_->commit();
  index->commit();
  prefix_.with_suffix(".src").write(origins_.bytes());
  prefix_.with_suffix(".sum").write(tokens_checksummer_.take(info.salt, true) +
                                    index_checksummer.take(info.salt, true) +
                                    origins_checksummer.take(info.salt, true));
  return info;
}

}  // namespace headrace
