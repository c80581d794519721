// Cuts the inputs into records, without looking inside them.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "prepare/byte_stream.h"
#include "prepare/chunk.h"
#include "prepare/input_files.h"
#include "prepare/plugins.h"

namespace headrace {

// What is wrong with an input's content becomes a bad record; what is wrong with its storage
// throws.
class ChunkReader {
 public:
  // Starts with the record at `start`. Keeps references to its arguments.
  ChunkReader(const std::vector<Input>& inputs, RecordAt start, const std::string& text_field,
              const Plugins& plugins);

  std::optional<Chunk> next();

 private:
  void open_file();
  // Each adds a few records, and returns false at the end of the file.
  bool read_some(Chunk& chunk);
  bool read_line(Chunk& chunk);
  bool read_rows(Chunk& chunk);
  bool read_whole_file(Chunk& chunk);
  bool refill();
  void end_record(Chunk& chunk, Record::Kind kind, uint64_t size);

  const std::vector<Input>& inputs_;
  RecordAt start_;
  const std::string& text_field_;
  const Plugins& plugins_;

  InputFiles files_;
  RecordAt at_;  // The next record.
  uint64_t bytes_before_ = 0;
  std::shared_ptr<ByteStream> stream_;
  std::string_view unread_;
  Column column_;
};

}  // namespace headrace
