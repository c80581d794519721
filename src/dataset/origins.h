// Leads from a document back to the file and the line or row that it came from.
//
// A shard's .src is a sorted list of runs, each three uint64s: a document of the shard, its input's
// number, and its line or row. The documents up to the next run are on the lines that follow.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "dataset/dataset.h"

namespace headrace {

enum class InputFormat : std::uint8_t { kJsonl, kParquet, kText };

std::string_view name_of(InputFormat format);
std::optional<InputFormat> input_format_named(std::string_view name);

// A line of kInputsName.
struct InputFile {
  std::string path;
  InputFormat format = InputFormat::kText;
  uint64_t bytes = 0;
  std::string digest;  // Of the file as it is stored.
  std::string query;   // What follows the path to choose its store, such as "?profile=a".
};

std::string encode_input(const InputFile& input);

// A record of an input. Lines count from 1 and Parquet rows from 0; a text file is its line 1.
struct RecordAt {
  uint64_t input = 0;
  uint64_t line = 0;

  auto operator<=>(const RecordAt&) const = default;
};

struct Origin {
  InputFile file;
  uint64_t line = 0;

  // "PATH:LINE", "PATH, row ROW" or "PATH".
  std::string text() const;
  // With "file", and "line" or "row".
  Json json() const;
};

// Thread-safe. Reads the list of inputs when it is first needed.
class Origins {
 public:
  explicit Origins(std::shared_ptr<const Dataset> dataset) : dataset_(std::move(dataset)) {}

  // None for data that `prepare` did not make. The document must exist.
  std::optional<Origin> of(uint64_t document) const;
  InputFile input(uint64_t number) const;

 private:
  CheckedFile file_of(size_t shard) const;

  std::shared_ptr<const Dataset> dataset_;
  mutable std::mutex mutex_;
  mutable std::map<size_t, CheckedFile> files_;
  mutable std::string inputs_;
  mutable std::vector<size_t> line_starts_;
};

class OriginsBuilder {
 public:
  void add(RecordAt record);
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  uint64_t documents_ = 0;
  RecordAt expected_{kNever, 0};
};

}  // namespace headrace
