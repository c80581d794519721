#include "prepare/chunk_reader.h"

#include "base/text.h"

namespace headrace {
namespace {

// Tokenizers need about a hundred times a chunk's size while they work on it.
constexpr uint64_t kChunkBytes = 512 * kKiB;
constexpr size_t kChunkRecords = 16'384;

// A stream's file, for a reader that is not ours and reads from one thread at a time.
class StreamReader final : public Reader {
 public:
  explicit StreamReader(std::shared_ptr<ByteStream> stream) : stream_(std::move(stream)) {}

  const ObjectInfo& info() const override { return stream_->info(); }
  void read(uint64_t offset, std::span<char> out) const override {
    stream_->read_stored(offset, out);
  }

 private:
  std::shared_ptr<ByteStream> stream_;
};

}  // namespace

ChunkReader::ChunkReader(const std::vector<Input>& inputs, RecordAt start,
                         const std::string& text_field, const Plugins& plugins)
    : inputs_(inputs),
      start_(start),
      text_field_(text_field),
      plugins_(plugins),
      files_(inputs, start.input),
      at_{start.input, 0} {
  for (uint64_t i = 0; i < start.input; ++i) bytes_before_ += inputs[i].bytes;
}

void ChunkReader::open_file() {
  const Input& input = inputs_[at_.input];
  stream_ = std::make_shared<ByteStream>(files_.next());
  unread_ = {};
  at_.line = input.format == InputFormat::kParquet ? 0 : 1;
}

std::optional<Chunk> ChunkReader::next() {
  if (at_.input == inputs_.size()) return std::nullopt;
  Chunk chunk;
  chunk.bytes.reserve(2 * kChunkBytes);
  // Records before the start count too, so that a long skip can be interrupted.
  for (size_t turn = 0; turn < kChunkRecords && chunk.bytes.size() < kChunkBytes &&
                        chunk.records.size() < kChunkRecords && at_.input < inputs_.size();
       ++turn) {
    if (!stream_) open_file();
    if (read_some(chunk)) continue;
    column_ = nullptr;
    chunk.add(Record::Kind::kEndOfFile, at_, stream_->finish());
    stream_.reset();
    bytes_before_ += inputs_[at_.input++].bytes;
  }
  chunk.input_bytes_done = bytes_before_ + (stream_ ? stream_->position() : 0);
  return chunk;
}

bool ChunkReader::read_some(Chunk& chunk) {
  try {
    switch (inputs_[at_.input].format) {
      case InputFormat::kJsonl:
        return read_line(chunk);
      case InputFormat::kParquet:
        return read_rows(chunk);
      case InputFormat::kText:
        return read_whole_file(chunk);
    }
  } catch (const Error& problem) {
    if (problem.code() != Code::kInvalid) throw;
    chunk.add(Record::Kind::kBad, at_, problem.what());
  }
  return false;
}

bool ChunkReader::refill() {
  if (unread_.empty()) unread_ = stream_->read();
  return !unread_.empty();
}

void ChunkReader::end_record(Chunk& chunk, Record::Kind kind, uint64_t size) {
  if (at_ < start_) {
    chunk.bytes.resize(chunk.ended());
  } else if (size > kLargestRecordBytes) {
    chunk.add(Record::Kind::kBad, at_,
              "a document may be at most " + format_size(kLargestRecordBytes));
  } else {
    chunk.end_record(kind, at_);
  }
  ++at_.line;
}

bool ChunkReader::read_line(Chunk& chunk) {
  if (!refill()) return false;
  if (at_.line == 1 && has_wide_bom(unread_)) {
    throw Error(Code::kInvalid, "the file is UTF-16 or UTF-32; save it as UTF-8");
  }
  uint64_t size = 0;
  for (bool ended = false; !ended && refill();) {
    const std::string_view part = unread_.substr(0, unread_.find('\n'));
    ended = part.size() < unread_.size();
    unread_.remove_prefix(part.size() + (ended ? 1 : 0));
    size += part.size();
    if (size <= kLargestRecordBytes) chunk.bytes.append(part);
  }
  end_record(chunk, Record::Kind::kJsonLine, size);
  return true;
}

bool ChunkReader::read_rows(Chunk& chunk) {
  if (!column_)
    column_ = plugins_.open_parquet(std::make_shared<StreamReader>(stream_), text_field_);
  const std::vector<std::optional<std::string>> values = column_();
  for (const auto& value : values) {
    chunk.bytes.append(value ? *value : fmt::format("the field {} is null", quote(text_field_)));
    end_record(chunk, value ? Record::Kind::kText : Record::Kind::kBad, value ? value->size() : 0);
  }
  return !values.empty();
}

bool ChunkReader::read_whole_file(Chunk& chunk) {
  uint64_t size = 0;
  while (size <= kLargestRecordBytes && refill()) {
    size += unread_.size();
    chunk.bytes.append(std::exchange(unread_, {}));
  }
  end_record(chunk, Record::Kind::kTextFile, size);
  return false;
}

}  // namespace headrace
