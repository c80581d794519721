#include "prepare/media/survey.h"

#include <algorithm>
#include <atomic>

#include "base/pipeline.h"
#include "base/text.h"
#include "prepare/media/sources.h"

namespace headrace::media_index {
namespace {

constexpr unsigned kMostThreads = 1024;
constexpr uint64_t kBatchBytes = 4 * kMiB;
// A Parquet row is in memory whole, and may hold long videos.
constexpr uint64_t kMostHeldBytes = 512 * kMiB;
constexpr size_t kBatchParts = 256;
// Each of a remote folder's files costs a round trip.
constexpr unsigned kRemoteThreads = 32;
constexpr size_t kRemoteBatchParts = 8;

struct Batch {
  std::vector<RawSample> samples;
  uint64_t done_bytes = 0;  // Of the inputs, roughly.
  uint64_t held_bytes = 0;  // That came loaded from their source.
};

bool has_remote_files(const InputGroup& group) { return group.is_loose && group.folder.is_far(); }

// All the inputs' samples.
class Batches {
 public:
  explicit Batches(const MediaInputs& inputs) : inputs_(inputs), warnings_(inputs.warnings) {}

  std::optional<Batch> next() {
    while (held_bytes_ >= kMostHeldBytes) sleep_interruptibly(std::chrono::milliseconds(2));
    Batch batch;
    uint64_t bytes = 0;
    for (size_t parts = 0; bytes < kBatchBytes && parts < most_parts_;) {
      std::optional<RawSample> raw = source_ ? source_() : std::nullopt;
      if (!raw && !open_next()) break;
      if (!raw) continue;
      for (const media::Part& part : raw->entry.sample.parts) bytes += part.bytes;
      for (const Content& one : raw->contents)
        batch.held_bytes += one.bytes ? one.bytes->size() : 0;
      parts += std::max<size_t>(raw->contents.size(), 1);
      batch.samples.push_back(std::move(*raw));
    }
    held_bytes_ += batch.held_bytes;
    batch.done_bytes = done_bytes_ = std::min(done_bytes_ + bytes, opened_bytes_);
    return batch.samples.empty() ? std::nullopt : std::optional(std::move(batch));
  }

  // Any thread may call it.
  void release(const Batch& batch) { held_bytes_ -= batch.held_bytes; }

  const Warnings& warnings() const { return warnings_; }

 private:
  bool open_next() {
    check_interrupt();
    source_ = nullptr;
    done_bytes_ = opened_bytes_;
    for (; group_ < inputs_.groups.size() && file_ == inputs_.groups[group_].files.size();
         file_ = 0)
      ++group_;
    if (group_ == inputs_.groups.size()) return false;
    const InputGroup& group = inputs_.groups[group_];
    most_parts_ = has_remote_files(group) ? kRemoteBatchParts : kBatchParts;
    if (group.is_loose) {
      for (; file_ < group.files.size(); ++file_) opened_bytes_ += group.files[file_].size;
      source_ = folder_samples(group.folder, group.files, read_ahead_, warnings_);
      return true;
    }
    const ObjectInfo& file = group.files[file_++];
    opened_bytes_ += file.size;
    const auto& store = group.folder.store;
    source_ = (names_tar(file.key) ? tar_samples : parquet_samples)(
        {store, file.key}, store->open_version(file), read_ahead_, warnings_);
    return true;
  }

  const MediaInputs& inputs_;
  Warnings warnings_;
  ReadAhead read_ahead_;
  size_t group_ = 0;
  size_t file_ = 0;
  SampleSource source_;
  size_t most_parts_ = kBatchParts;
  uint64_t opened_bytes_ = 0;
  uint64_t done_bytes_ = 0;
  std::atomic<uint64_t> held_bytes_{0};
};

uint64_t bytes_of(const MediaInputs& inputs) {
  uint64_t bytes = 0;
  for (const InputGroup& group : inputs.groups) {
    for (const ObjectInfo& file : group.files) bytes += file.size;
  }
  return bytes;
}

// Its prefix and suffix become all that goes around a text.
Tokenizer framed_tokenizer(const PrepareOptions& options, const Plugins& plugins) {
  TokenizerOptions wanted = options.tokenizer;
  wanted.threads = options.threads;
  Tokenizer tokenizer = load_tokenizer(wanted, plugins);
  std::vector<uint32_t>& suffix = tokenizer.suffix;
  if (!options.special_tokens) {
    tokenizer.prefix.clear();
    suffix.clear();
  }
  const std::optional<uint32_t> eos = tokenizer.info.eos_id;
  if (options.eos && eos && (suffix.empty() || suffix.back() != *eos)) suffix.push_back(*eos);
  return tokenizer;
}

}  // namespace

Survey::Survey(const PrepareOptions& options, const Plugins& plugins)
    : threads_(options.threads), examining_{.keeps_crlf = options.extract.keep_crlf} {
  const std::string action = lower_case(options.on_error);
  if (action == "skip") on_error_ = OnError::kSkip;
  if (action == "fail") on_error_ = OnError::kFail;
  if (on_error_ == OnError::kKeep && !action.empty() && action != "keep") {
    throw Error(Code::kUsage, "on_error must be one of keep, skip, fail, not {}",
                quote(options.on_error));
  }
  if (threads_ > kMostThreads) throw Error(Code::kUsage, "at most {} threads", kMostThreads);
  if (!options.tokenizer.name.empty()) examining_.tokenizer = framed_tokenizer(options, plugins);
}

MediaManifest Survey::start() const {
  const std::optional<Tokenizer>& tokenizer = examining_.tokenizer;
  if (!tokenizer) return {};
  return {.tokenizer = tokenizer->info, .prefix = tokenizer->prefix, .suffix = tokenizer->suffix};
}

bool Survey::admit(const RawSample& raw, Warnings& warnings) {
  const std::vector<media::Part>& parts = raw.entry.sample.parts;
  if (parts.empty()) {
    warnings.add("row", "left out, with nothing but nulls",
                 fmt::format("{}, row {}", raw.place.key, raw.entry.row));
    return false;
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].problem.empty()) continue;
    std::string problem = fmt::format("{}: {}", raw.origin(i), parts[i].problem);
    if (on_error_ == OnError::kFail) {
      throw Error(Code::kInvalid, "{}", problem)
          .with_hint("--on-error skip leaves such samples out");
    }
    if (on_error_ == OnError::kSkip) {
      warnings.add("sample", "left out, for a part that cannot be read", std::move(problem));
      ++skipped_;
      return false;
    }
    warnings.add("part",
                 "that cannot be read, kept for the loader to replace (--on-error skip leaves "
                 "such samples out)",
                 std::move(problem));
  }
  if (std::ranges::none_of(parts, media::is_media, &media::Part::kind))
    warnings.add("sample", "with no image, video or sound", raw.origin(0));
  return true;
}

void Survey::run(const MediaInputs& inputs, bool keeps_bytes, const Progress& progress,
                 const std::function<void(RawSample&)>& take) {
  examining_.keeps_bytes = keeps_bytes;
  const unsigned least = std::ranges::any_of(inputs.groups, has_remote_files) ? kRemoteThreads : 1;
  const unsigned threads = threads_ != 0 ? threads_ : std::max(available_cores(), least);
  Batches batches(inputs);
  const std::stop_source stop;
  Pipeline<Batch> pipeline(
      [&]() -> Pipeline<Batch>::Job {
        const Interruptible until_stopped(stop.get_token());
        std::optional<Batch> next = batches.next();
        if (!next) return {};
        return [this, &stop, batch = std::move(*next)]() mutable {
          const Interruptible until_dropped(stop.get_token());
          examine(batch.samples, examining_);
          return std::move(batch);
        };
      },
      threads, (size_t{2} * threads) + 2);
  const uint64_t total_bytes = bytes_of(inputs);
  uint64_t done_bytes = 0;
  const auto report = [&] {
    check_interrupt();
    progress(done_bytes, total_bytes);
  };
  Warnings warnings;
  bool has_any = false;
  try {
    while (std::optional<Batch> batch = pipeline.take(report)) {
      for (RawSample& raw : batch->samples) {
        if (!admit(raw, warnings)) continue;
        has_any = true;
        take(raw);
      }
      batches.release(*batch);
      done_bytes = batch->done_bytes;
      report();
    }
  } catch (...) {
    stop.request_stop();  // The pipeline waits for its threads, which may be in an outage.
    throw;
  }
  progress(total_bytes, total_bytes);
  batches.warnings().append_to(warnings_);
  warnings.append_to(warnings_);
  if (has_any) return;
  throw Error(Code::kInvalid, "{}: has no samples{}{}", inputs.groups.front().folder.key,
              warnings_.empty() ? "" : ": ", warnings_.empty() ? "" : warnings_.back());
}

}  // namespace headrace::media_index
