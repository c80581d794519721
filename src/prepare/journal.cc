#include "prepare/journal.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace headrace {
namespace {

constexpr uint64_t kReceiptVersion = 1;
constexpr std::string_view kReceiptSuffix = ".done";
constexpr std::string_view kLogSuffix = ".skipped";
constexpr Duration kLongestDiscard = std::chrono::seconds(2);

// The number of the shard that a file belongs to.
std::optional<size_t> shard_of(std::string_view name) {
  constexpr std::string_view kStart = "shard-";
  size_t number = 0;
  if (!name.starts_with(kStart)) return std::nullopt;
  std::from_chars(name.begin() + kStart.size(), name.end(), number);
  for (const std::string_view suffix :
       {".bin", ".idx", ".src", ".sum", ".mask", ".done", ".skipped"}) {
    if (name == shard_name(number).append(suffix)) return number;
  }
  return std::nullopt;
}

}  // namespace

Journal::Journal(Tenure& tenure, const std::string& settings, const std::vector<Input>& inputs,
                 bool has_masks)
    : tenure_(tenure), folder_(tenure.folder()), inputs_(inputs), stamps_{settings} {
  if (has_masks) suffixes_.emplace_back(".mask");
}

Journal::Files Journal::list() const {
  Files files;
  for (const ObjectInfo& entry : folder_.store->list(folder_.key)) {
    files.emplace(Place{nullptr, entry.key}.name(), entry);
  }
  return files;
}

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
  Files files = list();
  const bool is_marked = files.contains(kUnfinishedName);
  for (const auto& [name, entry] : files) {
    if (is_marked || name.starts_with('.') || name == "lost+found") continue;
    throw Error(Code::kExists, "{}: is not empty: it has {}", folder_.key, quote(name))
        .with_hint("give a new or empty folder as the output");
  }
  tenure_.take(is_marked);
  files = list();
  if (files.contains(kManifestName)) {
    throw Error(Code::kExists, "{}: another `prepare` has just finished here", folder_.key)
        .with_hint("run the same command again, to learn whether it made the same dataset");
  }
  Work work;
  while (replay(files, allow_bad, work)) {
  }
  if (is_marked && folder_.is_remote()) clear_uploads(folder_);
  remove_from_shard(files, work.shards.size());
  recorded_digests_ = work.input_digests.size();
  return work;
}

bool Journal::replay(const Files& files, bool allow_bad, Work& work) {
  const std::string shard = shard_name(work.shards.size());
  const auto found = files.find(shard + std::string(kReceiptSuffix));
  if (found == files.end() || found->second.size > kGiB) return false;
  const ObjectInfo& receipt = found->second;
  try {
    const Field root =
        Field::parse(read_range(*folder_.store->open_version(receipt), {0, receipt.size}),
                     receipt.key, Code::kCorrupt);
    check_seal(root);
    root["version"].integer(kReceiptVersion, kReceiptVersion);
    const RecordAt next{root["input"].integer(0, inputs_.size() - 1), root["line"].integer()};
    const Tally tally = read_tally(root["tally"]);
    if (root["stamp"].text() != stamp(next) || (tally.bad > 0 && !allow_bad)) return false;
    for (const std::string_view suffix : suffixes_) {
      if (!files.contains(shard + std::string(suffix))) return false;
    }
    std::vector<std::string> digests;
    for (const Field& digest : root["input_digests"].elements()) digests.push_back(digest.text());
    const LengthStatistics lengths = read_lengths(root["lengths"]);
    const ChatTally chat = read_chat_tally(root["chat"]);
    const uint64_t loss_tokens = root["loss_tokens"].integer();
    work.shards.push_back(read_shard(root["shard"]));
    work.input_digests.insert(work.input_digests.end(), digests.begin(), digests.end());
    work.next = next;
    work.lengths = lengths;
    work.tally = tally;
    work.chat = chat;
    work.loss_tokens = loss_tokens;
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
                        {"tally", as_json(work.tally)},
                        {"chat", as_json(work.chat)},
                        {"loss_tokens", work.loss_tokens}};
  tenure_.check();
  (folder_ / shard_name(work.shards.size() - 1).append(kReceiptSuffix)).write(seal(receipt));
  recorded_digests_ = work.input_digests.size();
}

// A run that was taken over may have removed a file before it noticed.
void Journal::publish(const Manifest& manifest) const {
  const Files files = list();
  for (const ShardInfo& shard : manifest.shards) {
    for (const std::string_view suffix : suffixes_) {
      if (files.contains(shard.pair + std::string(suffix))) continue;
      throw Error(Code::kChanged, "{}{}: was removed while `prepare` ran",
                  (folder_ / shard.pair).key, suffix)
          .with_hint("run the same command again");
    }
  }
  tenure_.publish(encode_manifest(manifest));
}

// Receipts go first, so that none outlives its shard.
void Journal::remove_from_shard(const Files& files, size_t first) const {
  for (const bool receipts : {true, false}) {
    std::vector<std::string> keys;
    for (const auto& [name, entry] : files) {
      const std::optional<size_t> shard = shard_of(name);
      const bool stale = shard ? *shard >= first : name == kInputsName || name == kSkippedName;
      if (stale && name.ends_with(kReceiptSuffix) == receipts) keys.push_back(entry.key);
    }
    if (keys.empty()) continue;
    tenure_.check();
    folder_.store->remove_many(keys);
  }
}

void Journal::close() const {
  const Files files = list();
  std::vector<std::string> keys;
  for (const auto& [name, entry] : files) {
    if (shard_of(name) && (name.ends_with(kReceiptSuffix) || name.ends_with(kLogSuffix))) {
      keys.push_back(entry.key);
    }
  }
  folder_.store->remove_many(keys);
  if (files.contains(kUnfinishedName)) (folder_ / kUnfinishedName).remove();
}

void Journal::discard(bool with_folder) const noexcept {
  try {
    // The failure may be an interrupt, or a store that is down.
    const Interruptible briefly([start = Clock::now()] {
      if (since(start) > kLongestDiscard) throw Error(Code::kCancelled, "it took too long");
    });
    const Files files = list();
    if (files.contains(kManifestName) || files.contains(shard_name(0).append(kReceiptSuffix))) {
      return;
    }
    // Or else the files are not ours.
    if (files.contains(kUnfinishedName) && !tenure_.is_lost()) {
      remove_from_shard(files, 0);
      (folder_ / kUnfinishedName).remove();
    }
    if (with_folder) folder_.remove();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first failure is the news.
  }
}

}  // namespace headrace
