#include "prepare/journal.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace headrace {
namespace {

constexpr uint64_t kReceiptVersion = 1;
constexpr std::string_view kReceiptSuffix = ".done";
constexpr std::string_view kLogSuffix = ".skipped";

// The number of the shard that a file belongs to.
std::optional<size_t> shard_of(std::string_view name) {
  constexpr std::string_view kStart = "shard-";
  size_t number = 0;
  if (!name.starts_with(kStart)) return std::nullopt;
  std::from_chars(name.begin() + kStart.size(), name.end(), number);
  for (const std::string_view suffix : {".bin", ".idx", ".src", ".sum", ".done", ".skipped"}) {
    if (name == shard_name(number).append(suffix)) return number;
  }
  return std::nullopt;
}

}  // namespace

Journal::Journal(Place folder, const std::string& settings, const std::vector<Input>& inputs)
    : folder_(std::move(folder)), inputs_(inputs), stamps_{settings} {}

std::string Journal::stamp(RecordAt next) {
  while (stamps_.size() <= next.input + 1) {
    const Input& input = inputs_[stamps_.size() - 1];
    stamps_.push_back(digest_of(fmt::format("{} {} {} {}", stamps_.back(), name_of(input.format),
                                            input.version, input.place.key)));
  }
  return stamps_[next.input + 1];
}

Place Journal::log_of(size_t shard) const { return folder_ / shard_name(shard).append(kLogSuffix); }

Work Journal::open(bool allow_bad) {
  const Place marker = folder_ / kUnfinishedName;
  if (!marker.stat()) {
    for (const ObjectInfo& entry : folder_.store->list(folder_.key)) {
      const std::string name(Place{nullptr, entry.key}.name());
      if (name.starts_with('.') || name == "lost+found") continue;
      throw Error(Code::kExists, "{}: is not empty: it has {}", folder_.key, quote(name))
          .with_hint("give a new or empty folder as the output");
    }
    marker.write("`headrace prepare` has not finished here. Run the same command to go on.\n");
  }
  Work work;
  while (replay(folder_ / shard_name(work.shards.size()).append(kReceiptSuffix), allow_bad, work)) {
  }
  remove_from_shard(work.shards.size());
  recorded_digests_ = work.input_digests.size();
  return work;
}

bool Journal::replay(const Place& receipt, bool allow_bad, Work& work) {
  if (!receipt.stat()) return false;
  try {
    const Field root = Field::parse(receipt.read(kGiB), receipt.key, Code::kCorrupt);
    check_seal(root);
    root["version"].integer(kReceiptVersion, kReceiptVersion);
    const RecordAt next{root["input"].integer(0, inputs_.size() - 1), root["line"].integer()};
    const Tally tally = read_tally(root["tally"]);
    if (root["stamp"].text() != stamp(next) || (tally.bad > 0 && !allow_bad)) return false;
    for (const std::string_view suffix : {".bin", ".idx", ".src", ".sum"}) {
      if (!(folder_ / shard_name(work.shards.size()).append(suffix)).stat()) return false;
    }
    std::vector<std::string> digests;
    for (const Field& digest : root["input_digests"].elements()) digests.push_back(digest.text());
    const LengthStatistics lengths = read_lengths(root["lengths"]);
    work.shards.push_back(read_shard(root["shard"]));
    work.input_digests.insert(work.input_digests.end(), digests.begin(), digests.end());
    work.next = next;
    work.lengths = lengths;
    work.tally = tally;
    return true;
  } catch (const Error& problem) {
    if (problem.code() != Code::kCorrupt) throw;
    return false;  // The shard is made again.
  }
}

void Journal::record(const Work& work) {
  const Json receipt = {{"version", kReceiptVersion},
                        {"stamp", stamp(work.next)},
                        {"input", work.next.input},
                        {"line", work.next.line},
                        {"shard", as_json(work.shards.back())},
                        {"input_digests", std::span(work.input_digests).subspan(recorded_digests_)},
                        {"lengths", as_json(work.lengths)},
                        {"tally", as_json(work.tally)}};
  (folder_ / shard_name(work.shards.size() - 1).append(kReceiptSuffix)).write(seal(receipt));
  recorded_digests_ = work.input_digests.size();
}

// Receipts go first, so that none outlives its shard.
void Journal::remove_from_shard(size_t first) const {
  const std::vector<ObjectInfo> entries = folder_.store->list(folder_.key);
  for (const bool receipts : {true, false}) {
    for (const ObjectInfo& entry : entries) {
      const Place file{folder_.store, entry.key};
      const std::optional<size_t> shard = shard_of(file.name());
      const bool stale =
          shard ? *shard >= first : file.name() == kInputsName || file.name() == kSkippedName;
      if (stale && entry.key.ends_with(kReceiptSuffix) == receipts) file.remove();
    }
  }
}

void Journal::close() const {
  for (const ObjectInfo& entry : folder_.store->list(folder_.key)) {
    const Place file{folder_.store, entry.key};
    if (shard_of(file.name()) &&
        (entry.key.ends_with(kReceiptSuffix) || entry.key.ends_with(kLogSuffix))) {
      file.remove();
    }
  }
  (folder_ / kUnfinishedName).remove();
}

void Journal::discard(bool with_folder) const noexcept {
  try {
    if ((folder_ / kManifestName).stat()) return;
    if ((folder_ / shard_name(0).append(kReceiptSuffix)).stat()) return;
    if ((folder_ / kUnfinishedName).stat()) {  // Or else the files are not ours.
      remove_from_shard(0);
      (folder_ / kUnfinishedName).remove();
    }
    if (with_folder) folder_.remove();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first failure is the news.
  }
}

}  // namespace headrace
