#include "dataset/origins.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace headrace {
namespace {

constexpr std::array<std::string_view, 3> kFormatNames = {"jsonl", "parquet", "text"};
constexpr uint64_t kRunBytes = 24;
constexpr uint64_t kLargestInputsBytes = 8 * kGiB;

}  // namespace

std::string_view name_of(InputFormat format) {
  return kFormatNames.at(static_cast<size_t>(format));
}

std::optional<InputFormat> input_format_named(std::string_view name) {
  const auto* found = std::ranges::find(kFormatNames, name);
  if (found == kFormatNames.end()) return std::nullopt;
  return static_cast<InputFormat>(found - kFormatNames.begin());
}

std::string encode_input(const InputFile& input) {
  Json line = {{"path", input.path},
               {"format", name_of(input.format)},
               {"bytes", input.bytes},
               {"digest", input.digest}};
  if (!input.query.empty()) line["query"] = input.query;
  return dump_json(line) + "\n";
}

std::string Origin::text() const {
  if (file.format == InputFormat::kText) return file.path;
  return fmt::format("{}{}{}", file.path, file.format == InputFormat::kJsonl ? ":" : ", row ",
                     line);
}

Json Origin::json() const {
  return {{"file", file.path}, {file.format == InputFormat::kParquet ? "row" : "line", line}};
}

InputFile Origins::input(uint64_t number) const {
  const Place place = dataset_->place() / kInputsName;
  const std::lock_guard lock(mutex_);
  if (line_starts_.empty()) {
    const auto& provenance = dataset_->manifest().provenance;
    inputs_ = place.read(kLargestInputsBytes);
    if (!provenance || digest_of(inputs_) != provenance->files_digest) {
      throw Error(Code::kCorrupt, "{}: does not match its checksum in the manifest", place.key);
    }
    for (size_t end = 0; end != std::string::npos; end = inputs_.find('\n', end + 1)) {
      line_starts_.push_back(end);
    }
  }
  if (number >= line_starts_.size() - 1) {
    throw Error(Code::kCorrupt, "{}: has no input {}", place.key, number);
  }
  const size_t start = line_starts_[number];
  const Field line =
      Field::parse(std::string_view(inputs_).substr(start, line_starts_[number + 1] - start),
                   place.key, Code::kCorrupt);
  const auto format = input_format_named(line["format"].text());
  if (!format) throw line["format"].complaint("is not a format");
  const std::optional<Field> query = line.find("query");
  return {line["path"].text(), *format, line["bytes"].integer(), line["digest"].text(),
          query ? query->text() : ""};
}

CheckedFile Origins::file_of(size_t shard) const {
  const std::lock_guard lock(mutex_);
  const auto known = files_.find(shard);
  if (known != files_.end()) return known->second;
  return files_.emplace(shard, dataset_->open_origins(shard)).first->second;
}

std::optional<Origin> Origins::of(uint64_t document) const {
  if (!dataset_->manifest().provenance) return std::nullopt;
  const size_t shard = dataset_->shard_of_document(document);
  document -= dataset_->first_document_of(shard);
  const CheckedFile file = file_of(shard);
  std::string scratch;
  const auto read_run = [&](uint64_t run) {
    return file.read({run * kRunBytes, (run + 1) * kRunBytes}, scratch).data();
  };
  Interval runs{0, file.size() / kRunBytes};
  while (runs.size() > 1) {
    const uint64_t middle = runs.begin + (runs.size() / 2);
    (load<uint64_t>(read_run(middle)) <= document ? runs.begin : runs.end) = middle;
  }
  const char* run = read_run(runs.begin);
  return Origin{input(load<uint64_t>(run + 8)),
                load<uint64_t>(run + 16) + document - load<uint64_t>(run)};
}

void OriginsBuilder::add(RecordAt record) {
  if (record != expected_) {
    for (const uint64_t value : {documents_, record.input, record.line})
      append_value(bytes_, value);
  }
  ++documents_;
  expected_ = {record.input, record.line + 1};
}

}  // namespace headrace
