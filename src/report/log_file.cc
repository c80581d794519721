#include "report/log_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "loader/run_log.h"
#include "store/place.h"

namespace headrace::report {
namespace {

constexpr uint64_t kChunkBytes = 4 * kMiB;
// A month's log has thousands of `stats` lines, and a plot needs few.
constexpr uint64_t kMostMoments = 200;
constexpr double kLargestAmount = 1e30;
constexpr uint64_t kMostRanks = uint64_t{1} << 32U;

// 0 if it is absent.
double amount(const Field& object, std::string_view key) {
  const auto field = object.find(key);
  if (!field) return 0;
  const double value = field->number();
  if (value < 0 || value > kLargestAmount) throw field->complaint("is out of range");
  return value;
}

Quantiles quantiles_in(const Field& field) {
  return {amount(field, "p50"), amount(field, "p95"), amount(field, "p99")};
}

void read_source(const Field& field, const Consumed& all, SourceLog& source) {
  source.tokens = amount(field, all.is_by_samples ? "rows" : "tokens");
  source.due_tokens = amount(field, "weight") * all.drawn;
  source.epochs = amount(field, "epochs");
  const auto latency = field.find("fetch_seconds");
  if (!latency) return;  // The recipe no longer has it.
  source.reads = {.fetches = {amount(field, "fetches"), amount(*latency, "total")},
                  .latency = quantiles_in(*latency),
                  .longest_seconds = amount(*latency, "max"),
                  .requests = amount(field, "requests"),
                  .retries = amount(field, "retries"),
                  .hedges = amount(field, "hedges"),
                  .throttled = amount(field, "throttled"),
                  .server_errors = amount(field, "server_errors"),
                  .hit_bytes = amount(field, "hit_bytes"),
                  .fetched_bytes = amount(field, "fetched_bytes"),
                  .fallbacks = amount(field, "fallbacks"),
                  .failures = amount(field, "failures")};
  const auto stuck = field.find("stuck");
  source.stuck_file = stuck ? (*stuck)["file"].text() : "";
  source.stuck_seconds = stuck ? amount(*stuck, "seconds") : 0;
  source.slowest_files.clear();
  for (const Field& file : field["slowest_files"].elements())
    source.slowest_files[file["file"].text()] = {amount(file, "fetches"), amount(file, "seconds")};
}

Consumed consumed_in(const Field& stats, bool is_by_samples) {
  const Field samples = stats["samples"];
  Consumed consumed{.drawn = amount(stats, is_by_samples ? "rows" : "tokens"),
                    .is_by_samples = is_by_samples,
                    .rows = amount(stats, "rows"),
                    .tokens = amount(stats, "tokens"),
                    .padding = amount(stats, "padding"),
                    .attention_cost = amount(stats["batching"], "attention_cost"),
                    .segments = amount(samples, "segments"),
                    .over_long = amount(samples, "over_long"),
                    .repeats = amount(samples, "repeats")};
  if (const auto media = stats.find("media")) {
    consumed.decoded = {amount(*media, "images"),
                        amount(*media, "videos"),
                        amount(*media, "sounds"),
                        amount(*media, "node_items"),
                        amount(*media, "returned_items"),
                        share_of(amount(*media, "decode_seconds"), amount(*media, "threads"))};
  }
  for (const Field& bin : samples["lengths"]["histogram"].elements())
    consumed.lengths[amount(bin, "below")] = amount(bin, "segments");
  for (const Field& shape : stats["batching"]["shapes"].elements()) {
    const double seq_len = amount(shape, "seq_len");
    const double rows = amount(shape, "rows");
    const double batches = amount(shape, "batches");
    consumed.shapes[{seq_len, rows}] = {batches, amount(shape, "fill") * batches * seq_len * rows};
  }
  return consumed;
}

Timing timing_in(const Field& stats) {
  const Field training = stats["training"];
  return {.seconds = amount(training, "seconds"),
          .stall_seconds = amount(training, "stall_seconds"),
          .start_seconds = amount(training, "start_seconds"),
          .step_jitter = amount(training, "step_jitter"),
          .step = quantiles_in(training["step_seconds"]),
          .ready = quantiles_in(stats["batching"]["ready_seconds"])};
}

std::string identity_of(Json method) {
  method.erase("recipe");
  for (Json& source : method["sources"]) source.erase("place");
  return digest_of(dump_json(method));
}

class LogReader {
 public:
  explicit LogReader(const Reader& file) : file_(file), name_(printable(file.info().key)) {}

  std::optional<ProcessLog> read(std::vector<std::string>& notes) {
    split_lines();
    // The last of them may be torn.
    for (const Line& line : held_) parse(line.text, line.number);
    if (unreadable_ > 0) {
      notes.push_back(fmt::format("Passed over {} that cannot be read. {}",
                                  counted(unreadable_, "line"), first_problem_));
    }
    if (has_started()) return std::move(log_);
    if (unreadable_ == 0) notes.push_back(name_ + " is empty.");
    return std::nullopt;
  }

 private:
  struct Line {
    std::string text;
    uint64_t number = 0;
  };

  bool has_started() const { return !log_.methods.empty(); }

  void split_lines() {
    const uint64_t size = file_.info().size;
    std::string pending;
    for (uint64_t offset = 0; offset < size; offset += kChunkBytes) {
      check_interrupt();
      const std::string chunk = read_range(file_, {offset, std::min(offset + kChunkBytes, size)});
      if (offset == 0 && has_wide_bom(chunk))
        throw Error(Code::kInvalid, "{}: is UTF-16 or UTF-32", name_).with_hint("save it as UTF-8");
      std::string_view rest = offset == 0 ? without_bom(chunk) : chunk;
      for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;) {
        take(pending.append(rest.substr(0, end)));
        pending.clear();
        rest.remove_prefix(end + 1);
      }
      if (pending.append(rest).size() > kLongestLogLine) {
        throw Error(Code::kInvalid, "{}:{}: the line is longer than {}", name_, lines_ + 1,
                    format_size(kLongestLogLine));
      }
    }
    take(pending);
  }

  void take(std::string_view line) {
    ++lines_;
    bytes_since_moment_ += line.size();
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) return;
    if (!has_started()) {
      begin(line);
    } else if (line.find(R"("kind":"stats")") == std::string_view::npos) {
      parse(line, lines_);
    } else if (bytes_since_moment_ >= file_.info().size / kMostMoments) {
      bytes_since_moment_ = 0;
      held_.clear();
      parse(line, lines_);
    } else {
      if (held_.size() == 2) held_.erase(held_.begin());
      held_.push_back({std::string(line), lines_});
    }
  }

  Field record_of(std::string_view line, uint64_t number) const {
    return Field::parse(line, fmt::format("{}:{}", name_, number), Code::kInvalid);
  }

  void note(const Error& problem) {
    if (unreadable_++ == 0) first_problem_ = problem.what();
  }

  void begin(std::string_view line) {
    try {
      if (line.find(kRunLogFormat) == std::string_view::npos)
        throw Error(Code::kInvalid, "{}:{}: is not the `start` record of a run log", name_, lines_);
      add_first_start(record_of(line, lines_));
    } catch (const Error& problem) {
      if (problem.code() == Code::kUnsupported) throw;
      note(problem);
    }
  }

  void add_first_start(const Field& record) {
    if (record["format"].text() != kRunLogFormat) throw record.complaint("is not of a run log");
    if (const uint64_t version = record["version"].integer(1); version > kRunLogVersion) {
      throw Error(Code::kUnsupported, "{}: has version {}, from a newer Headrace", name_, version)
          .with_hint("upgrade Headrace");
    }
    log_.world_size = record["world_size"].integer(1, kMostRanks);
    log_.rank = record["rank"].integer(0, log_.world_size - 1);
    log_.context_rank = record["context_rank"].integer();
    log_.host = record["host"].text();
    log_.memory_bytes = amount(record, "memory_bytes");
    if (const auto cache = record.find("cache")) {
      log_.cache_dir = (*cache)["dir"].text();
      log_.cache_bytes = amount(*cache, "capacity_bytes");
    }
    add_start(record);
  }

  // Kinds that a later release adds are passed over.
  void parse(std::string_view line, uint64_t number) {
    try {
      const Field record = record_of(line, number);
      const std::string& kind = record["kind"].text();
      if (kind == "start") add_start(record);
      if (kind == "stats") add_stats(record);
      if (kind == "damage" || kind == "error") add_incident(record, kind == "damage");
    } catch (const Error& problem) {
      note(problem);
    }
  }

  void add_incident(const Field& record, bool is_masked) {
    const Incident incident{log_.rank, record["step"].integer(),
                            is_masked ? record["source"].text() : "", record["problem"].text()};
    // A problem starts with its file.
    const std::string file = incident.problem.substr(0, incident.problem.find(": "));
    if (is_masked) {
      const auto undecodable = record.find("undecodable");
      (undecodable && undecodable->boolean() ? log_.replaced : log_.damage).add(file, incident);
      return;
    }
    if (record["is_damage"].boolean()) log_.fatal_damage.add(file, incident);
    log_.errors.add(incident.problem, incident);
  }

  void add_start(const Field& record) {
    const Field method = record["method"];
    is_by_samples_ = method.json().value("packing", Json()) == "sample";
    const auto in_use = record.find("sources");
    for (const auto& [name, facts] : method["sources"].members()) {
      SourceData& data = log_.sources[name].data;
      data.tokens = amount(facts, "tokens");
      data.documents = amount(facts, "documents");
      const auto own = in_use ? in_use->find(name) : std::nullopt;
      if (!own) continue;
      data.token_bytes = amount(*own, "token_bytes");
      data.shards = amount(*own, "shards");
      if (const auto store = own->find("store")) data.store = store->text();
    }
    for (const Field& edit : method["edits"].elements()) {
      for (const auto& [name, share] : edit["sources"].members())
        log_.sources[name].data.has_epoch_limit = share.find("max_epochs").has_value();
    }
    const double time = amount(record, "time");
    log_.methods.push_back({method["digest"].text(), identity_of(method.json()),
                            record["step"].integer(), time, method});
    log_.step = log_.methods.back().first_step;
    log_.last_time = std::max(log_.last_time, time);
  }

  void add_stats(const Field& stats) {
    Consumed consumed = consumed_in(stats, is_by_samples_);
    const Timing timing = timing_in(stats);
    const double time = amount(stats, "time");
    for (const auto& [name, source] : stats["sources"].members())
      read_source(source, consumed, log_.sources[name]);
    log_.step = stats["step"].integer();
    log_.loss_tokens = amount(stats, "loss_tokens");
    log_.moments.push_back(
        {time, timing.seconds, timing.stall_seconds, consumed.tokens, consumed.padding});
    log_.consumed = std::move(consumed);
    log_.timing = timing;
    log_.last_time = std::max(log_.last_time, time);
  }

  const Reader& file_;
  std::string name_;
  ProcessLog log_;
  bool is_by_samples_ = false;
  uint64_t lines_ = 0;
  uint64_t bytes_since_moment_ = 0;
  std::vector<Line> held_;  // The last `stats` lines, if they were passed over.
  uint64_t unreadable_ = 0;
  std::string first_problem_;
};

}  // namespace

std::optional<ProcessLog> read_process_log(const Reader& file, std::vector<std::string>& notes) {
  return LogReader(file).read(notes);
}

}  // namespace headrace::report
