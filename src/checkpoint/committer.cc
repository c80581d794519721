#include "checkpoint/committer.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/settings.h"
#include "base/text.h"
#include "base/workers.h"
#include "checkpoint/assemble.h"

namespace headrace::checkpoint {
namespace {

constexpr std::string_view kOutcomeFormat = "headrace-checkpoint-outcome";
constexpr size_t kMostRanksNamed = 16;
constexpr size_t kRanksOnOnePage = 200;

// The attempt can never be committed, however well the store works.
class NotWhole : public Error {
 public:
  explicit NotWhole(const Error& why) : Error(why) {}
};

void pause(Clock::time_point start, uint32_t pollers) {
  sleep_interruptibly(poll_interval(since(start), pollers));
}

// What the name of a rank's file shares with those of up to a thousand ranks.
std::string start_of(const std::string& name) { return name.substr(0, name.find('-') + 3); }

// At least the files that have these starts. S3 lists a thousand names at a time, so a job of
// 20,000 ranks would wait for a hundred pages in turn.
std::vector<ObjectInfo> list_for(const Place& folder, size_t world_size,
                                 const std::set<std::string>& starts) {
  return world_size <= kRanksOnOnePage
             ? folder.store->list(folder.key)
             : folder.store->list_starting(folder.key, std::vector(starts.begin(), starts.end()));
}

Receipt read_receipt(const Store& store, const ObjectInfo& file) {
  const auto reader = store.open_version(file);
  const uint64_t size = std::min(file.size, kLargestManifestBytes);
  std::string text;
  while (text.size() < size && text.find('\n') == std::string::npos) {
    text += read_range(*reader, {text.size(), std::min(size, (4 * kKiB) + (8 * text.size()))});
  }
  return decode_receipt(text, file.key);
}

void check_receipt(const Attempt& attempt, const Receipt& receipt, size_t rank, size_t world_size) {
  if (const auto& failure = receipt.failure) {
    if (world_size == 1) throw NotWhole(*failure);
    throw NotWhole(Error(failure->code(), "rank {} could not save step {}: {}", rank, attempt.step,
                         failure->what())
                       .with_hint(failure->hint()));
  }
  if (receipt.id != attempt.name() || receipt.rank != rank || receipt.world_size != world_size) {
    throw Error(Code::kUsage, "rank {} of {} saved {}, where rank {} of {} should have saved {}",
                receipt.rank, receipt.world_size, quote(receipt.id), rank, world_size,
                quote(attempt.name()));
  }
}

}  // namespace

// An eighth of the time spent, so that a quick save is seen at once. S3 takes some 5,000 requests a
// second for a prefix, and all the pollers together stay under half of that.
Duration poll_interval(Duration waited, uint32_t pollers) {
  const Duration least =
      std::max<Duration>(std::chrono::milliseconds(2), Duration(pollers * 400LL));
  return std::max(least, std::min<Duration>(waited / 8, std::chrono::seconds(1)));
}

Committer::Committer(Place place, const CommitOptions& options)
    : place_(std::move(place)),
      options_(options),
      commits_(place_),
      sweeper_(place_, commits_, options.lease) {}

Place Committer::outcome_of(const Attempt& attempt) const {
  return (place_ / kWorkName / attempt.name()).with_suffix(kOutcomeSuffix);
}

void Committer::begin(const Attempt& attempt) {
  lease_ = nullptr;
  lease_ = std::make_unique<Lease>(place_, attempt.name(), Use::kWrite, options_.lease);
}

void Committer::leave_receipt(const Attempt& attempt, const std::string& receipt) {
  const uint32_t rank = decode_receipt(receipt, "a receipt").rank;
  (place_ / kWorkName / attempt.name() / receipt_name(rank)).write(receipt);
}

Committer::Listed Committer::list_receipts(const Attempt& attempt, uint32_t world_size) const {
  std::set<std::string> starts;
  for (uint32_t rank = 0; rank < world_size; ++rank) starts.insert(start_of(receipt_name(rank)));
  Listed listed;
  for (ObjectInfo& file : list_for(place_ / kWorkName / attempt.name(), world_size, starts)) {
    const auto rank = number_in(Place{nullptr, file.key}.name(), "rank-", ".receipt");
    if (rank && *rank < world_size) listed[static_cast<uint32_t>(*rank)] = std::move(file);
  }
  return listed;
}

Error Committer::absence(const Attempt& attempt, const Listed& listed, uint32_t world_size) const {
  std::vector<uint32_t> missing;
  for (uint32_t rank = 0; rank < world_size && missing.size() < kMostRanksNamed; ++rank) {
    if (!listed.contains(rank)) missing.push_back(rank);
  }
  const size_t more = world_size - listed.size() - missing.size();
  return Error(Code::kIo, "{}: step {} is not committed: {} {}{} did not save it within {}",
               place_.key, attempt.step, missing.size() == 1 ? "rank" : "ranks",
               fmt::join(missing, ", "), more > 0 ? fmt::format(" and {} more", more) : "",
               format_duration(options_.timeout))
      .with_hint("every rank must save the same steps, to storage that they all share");
}

std::vector<Receipt> Committer::await_receipts(const Attempt& attempt, uint32_t world_size) const {
  std::vector<Receipt> receipts(world_size);
  size_t count = 0;
  const auto start = Clock::now();
  for (auto last = start; count < world_size;) {
    const Listed listed = list_receipts(attempt, world_size);
    std::vector<uint32_t> fresh;
    for (const auto& [rank, file] : listed) {
      if (receipts[rank].id.empty()) fresh.push_back(rank);
    }
    parallel_for(fresh.size(), place_.is_remote() ? 128 : 8, [&](size_t i) {
      receipts[fresh[i]] = read_receipt(*place_.store, listed.at(fresh[i]));
    });
    for (const uint32_t rank : fresh) check_receipt(attempt, receipts[rank], rank, world_size);
    count += fresh.size();
    if (!fresh.empty()) last = Clock::now();
    if (count == world_size) break;
    if (since(last) > options_.timeout) throw absence(attempt, listed, world_size);
    pause(start, 1);
  }
  return receipts;
}

Committer::Declarations Committer::stored_declarations(const Attempt& attempt) const {
  return [folder = place_ / kWorkName / attempt.name()](uint32_t rank) {
    const Place file = folder / receipt_name(rank);
    return decode_declaration(file.read(kLargestManifestBytes), file.key);
  };
}

void Committer::await_outcome(const Attempt& attempt, uint32_t world_size) {
  const Place outcome = outcome_of(attempt);
  // A listing, since NFS remembers that a name was absent.
  const auto has_come = [&] {
    const std::vector<ObjectInfo> files = place_.store->list(outcome.parent().key);
    return std::ranges::find(files, outcome.key, &ObjectInfo::key) != files.end();
  };
  size_t count = 0;
  const auto start = Clock::now();
  for (auto last = start; !has_come(); pause(start, world_size)) {
    if (since(last) <= options_.timeout) continue;
    const Listed listed = list_receipts(attempt, world_size);
    if (has_come()) break;
    if (listed.size() <= count || (count == 0 && !listed.contains(0))) {
      const std::vector<Commit> commits = commits_.list();
      if (std::ranges::find(commits, attempt.name(), &Commit::folder) != commits.end()) return;
      if (listed.size() < world_size) throw absence(attempt, listed, world_size);
      throw Error(Code::kIo, "{}: rank 0 did not commit step {} within {}", place_.key,
                  attempt.step, format_duration(options_.timeout));
    }
    count = listed.size();
    last = Clock::now();
  }
  const Field root = decode_document(kOutcomeFormat, outcome.read(kMiB), outcome.key);
  if (const auto failure = root.find("failure")) throw read_error(*failure);
}

void Committer::check_files(const Attempt& attempt, std::span<const Receipt> receipts) const {
  const Place folder = place_ / attempt.name();
  std::vector<std::pair<std::string, std::optional<uint64_t>>> expected;  // Names and sizes.
  for (const Receipt& receipt : receipts) {
    if (receipt.has_own) expected.emplace_back(own_name(receipt.rank), std::nullopt);
    for (const auto& [group, bytes] : receipt.shards) {
      expected.emplace_back(shard_name(group, receipt.rank), bytes);
      expected.emplace_back(expected.back().first + std::string(kSumsSuffix), std::nullopt);
    }
  }
  std::set<std::string> starts{std::string(kManifestName)};
  for (const auto& file : expected) starts.insert(start_of(file.first));
  expected.emplace(expected.begin(), kManifestName, std::nullopt);
  std::unordered_map<std::string, uint64_t> sizes;
  for (const ObjectInfo& file : list_for(folder, receipts.size(), starts))
    sizes[file.key] = file.size;
  for (const auto& [name, bytes] : expected) {
    const std::string key = (folder / name).key;
    const auto found = sizes.find(key);
    if (found != sizes.end() && bytes.value_or(found->second) == found->second) continue;
    throw NotWhole(Error(Code::kIo, "{}: was {} before step {} could be committed", key,
                         found == sizes.end() ? "removed" : "changed", attempt.step));
  }
}

void Committer::publish(const Attempt& attempt, std::span<const Receipt> receipts,
                        const Declarations& declaration_of) {
  Manifest manifest = assemble(receipts, declaration_of);
  manifest.step = attempt.step;
  (place_ / attempt.name() / kManifestName).write(encode_manifest(manifest));
  check_files(attempt, receipts);
  may_be_committed_ = true;
  const uint64_t number = commits_.add(manifest);
  // Another job that took this one for dead may have been clearing it. Nothing goes unless it is
  // still whole.
  try {
    check_files(attempt, receipts);
  } catch (const NotWhole&) {
    commits_.record_of(number).remove();
    throw;
  }
}

void Committer::tidy(const Attempt& attempt) {
  try {
    sweeper_.retire(options_.retention, attempt.name());
    sweeper_.clear_abandoned(attempt.run, over_, queue_time());
    over_.clear();
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled) throw;
    warn(fmt::format("step {} is committed, but old files remain: {}", attempt.step, error.what()));
  }
}

void Committer::lead(const Attempt& attempt, bool has_followers,
                     const std::function<void()>& action) {
  may_be_committed_ = false;
  try {
    action();
  } catch (...) {
    const Error error = as_error(std::current_exception());
    // The attempt goes first, since a full disk has no room for the outcome.
    const bool is_gone =
        !may_be_committed_ && try_briefly([&] { sweeper_.remove_folder(attempt.name()); });
    if (has_followers) {
      try_briefly([&] {
        outcome_of(attempt).write(encode_document(kOutcomeFormat, {{"failure", as_json(error)}}));
      });
    }
    try_briefly([&] { sweeper_.clear_abandoned(attempt.run, {}, queue_time()); });
    over_.insert(attempt.name());
    if (lease_ && (!is_gone || has_followers)) lease_->leave_behind();
    lease_ = nullptr;
    throw;
  }
  // They are told first, since removing a large checkpoint takes far longer than committing one.
  if (has_followers) {
    try {
      outcome_of(attempt).write(encode_document(kOutcomeFormat, Json::object()));
    } catch (const Error& error) {
      warn(fmt::format("step {} is committed, but the other ranks will learn it late: {}",
                       attempt.step, error.what()));
    }
  }
  tidy(attempt);
  if (has_followers) {
    over_.insert(attempt.name());
    try_briefly([&] { sweeper_.remove_receipts(attempt.name()); });
  }
  lease_ = nullptr;
}

void Committer::commit(const Attempt& attempt, std::span<const std::string> receipts) {
  lead(attempt, false, [&] {
    std::vector<Receipt> heads;
    for (const std::string& text : receipts) {
      heads.push_back(decode_receipt(text, "a receipt"));
      check_receipt(attempt, heads.back(), heads.size() - 1, receipts.size());
    }
    publish(attempt, heads,
            [&](uint32_t rank) { return decode_declaration(receipts[rank], "a receipt"); });
  });
}

void Committer::settle(const Attempt& attempt, const std::string& receipt,
                       std::optional<Declaration> declaration) {
  const Receipt own = decode_receipt(receipt, "a receipt");
  if (own.rank == 0) {
    const auto declaration_of = [&](uint32_t rank) {
      if (rank > 0) return stored_declarations(attempt)(rank);
      return declaration ? std::move(*declaration) : decode_declaration(receipt, "a receipt");
    };
    lead(attempt, own.world_size > 1, [&] {
      check_receipt(attempt, own, 0, own.world_size);
      if (own.world_size > 1) leave_receipt(attempt, receipt);
      publish(attempt,
              own.world_size > 1 ? await_receipts(attempt, own.world_size) : std::vector{own},
              declaration_of);
    });
  } else if (own.failure) {
    try_briefly([&] { leave_receipt(attempt, receipt); });
    throw Error(*own.failure);
  } else {
    leave_receipt(attempt, receipt);
    await_outcome(attempt, own.world_size);
  }
}

std::string Committer::commit_if_whole(const Attempt& attempt, uint32_t world_size) {
  if (list_receipts(attempt, world_size).size() < world_size) {
    return "the files of some ranks are on none of this job's hosts";
  }
  begin(attempt);
  std::string flaw;
  try {
    lead(attempt, false, [&] {
      publish(attempt, await_receipts(attempt, world_size), stored_declarations(attempt));
    });
  } catch (const NotWhole& error) {
    flaw = error.what();
  } catch (const Error& error) {
    if (error.code() != Code::kUsage && error.code() != Code::kCorrupt) throw;
    flaw = error.what();
  }
  try_briefly([&] { sweeper_.remove_receipts(attempt.name()); });
  return flaw;
}

}  // namespace headrace::checkpoint
