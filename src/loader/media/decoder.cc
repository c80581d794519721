#include "loader/media/decoder.h"

#include <algorithm>

#include "base/background.h"

namespace headrace {
namespace {

constexpr unsigned kMostReads = 64;
constexpr unsigned kMostSends = 64;
constexpr size_t kMostConsidered = 256;
// A slower store is read ahead, by threads that wait while the others decode.
constexpr double kQuickReadSeconds = 0.0005;
// The rank is short of CPU when its waiting work would fill this much of the time until it is due.
constexpr double kBusyShare = 0.25;
constexpr double kLateFactor = 2;
constexpr std::chrono::milliseconds kWatchInterval{10};
constexpr std::chrono::seconds kStarvedMemory{1};
constexpr double kMemory = 32;

void blend(double& mean, double value) { mean += (value - mean) / kMemory; }

Duration duration_of(double seconds) {
  return Duration(static_cast<int64_t>(std::min(seconds, 3600.0) * 1e6));
}

}  // namespace

struct Decoder::Group {
  std::vector<Outcome> outcomes;
  size_t left = 0;
  std::condition_variable finished;
};

struct Decoder::Entry {
  Task task;
  std::shared_ptr<Group> group;
  size_t number = 0;
  Entries::key_type key;  // By turn, the costliest first.
  std::optional<std::string> bytes;
  bool was_sent = false;
  Clock::time_point late_at;
  std::atomic<bool> is_taken_back{false};

  uint64_t turn() const { return std::get<0>(key); }
  const Decoding& work() const { return task.work; }
  std::span<char> out() const {
    return {task.buffer.get() + task.offset, task.work.result_bytes()};
  }
  uint64_t held_bytes() const {
    return work().stored_bytes() > kLargestWholeItem ? 0 : work().stored_bytes();
  }
};

Decoder::Decoder(const DecoderOptions& options, std::unique_ptr<Offload> offload)
    : options_(options),
      offload_(std::move(offload)),
      waiters_(std::make_unique<Workers>(kMostReads + kMostSends)) {
  for (unsigned i = 0; i < options.threads; ++i)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

Decoder::~Decoder() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  for (std::jthread& thread : threads_) thread.request_stop();
  waiters_.reset();
}

std::vector<Decoder::Outcome> Decoder::run(uint64_t turn, std::vector<Task> tasks) {
  const auto group = std::make_shared<Group>();
  group->outcomes.resize(group->left = tasks.size());
  std::unique_lock lock(mutex_);
  last_turn_ = std::max(last_turn_, turn);
  for (size_t i = 0; i < tasks.size(); ++i) {
    const Entries::key_type key{turn, kNever - tasks[i].work.cost, entries_++};
    enqueue(std::make_shared<Entry>(std::move(tasks[i]), group, i, key));
  }
  dispatch();
  wanted_.notify_all();
  wait_interruptibly(group->finished, lock, [&] { return group->left == 0; });
  return std::move(group->outcomes);
}

void Decoder::note_asking() {
  const std::lock_guard lock(mutex_);
  if (const auto then = std::exchange(taken_at_, std::nullopt))
    step_seconds_ += (seconds_of(since(*then)) - step_seconds_) /
                     static_cast<double>(std::min<uint64_t>(taken_turns_, 4));
}

void Decoder::note_taken() {
  const std::lock_guard lock(mutex_);
  ++taken_turns_;
  taken_at_ = Clock::now();
}

double Decoder::seconds_for(uint64_t cost) const {
  return static_cast<double>(cost) * spent_seconds_ / spent_cost_;
}

double Decoder::seconds_until(uint64_t turn) const {
  const double first = taken_at_ ? std::max(step_seconds_ - seconds_of(since(*taken_at_)), 0.0) : 0;
  return first + (static_cast<double>(turn - std::min(turn, taken_turns_)) * step_seconds_);
}

bool Decoder::is_short_of_cpu() const {
  return seconds_for(waiting_cost_) / options_.threads > kBusyShare * seconds_until(last_turn_);
}

void Decoder::enqueue(const std::shared_ptr<Entry>& entry) {
  const bool is_slow =
      entry->work().source->dataset().remote() != nullptr || read_seconds_ > kQuickReadSeconds;
  const bool needs_read = is_slow && !entry->bytes && entry->held_bytes() > 0;
  (needs_read ? unread_ : ready_).emplace(entry->key, entry);
  waiting_cost_ += entry->work().cost;
  unread_cost_ += needs_read ? entry->work().cost : 0;
}

std::shared_ptr<Decoder::Entry> Decoder::take(Entries& from, Entries::iterator which) {
  std::shared_ptr<Entry> entry = std::move(from.extract(which).mapped());
  waiting_cost_ -= entry->work().cost;
  unread_cost_ -= &from == &unread_ ? entry->work().cost : 0;
  return entry;
}

void Decoder::finish(Entry& entry, const Outcome& outcome) {
  if (entry.bytes) read_bytes_ -= entry.held_bytes();
  entry.bytes.reset();
  entry.task.buffer.reset();
  entry.group->outcomes[entry.number] = outcome;
  if (--entry.group->left == 0) entry.group->finished.notify_one();
}

void Decoder::dispatch() {
  while (!is_stopping_ && start_send()) {
  }
  while (!is_stopping_ && start_read()) {
  }
}

// What may yet go to a node is read no earlier than it must be.
bool Decoder::start_read() {
  if (unread_.empty() || reads_ == kMostReads) return false;
  const uint64_t bytes = unread_.begin()->second->held_bytes();
  const bool is_overtaken = !ready_.empty() && unread_.begin()->first < ready_.begin()->first;
  const double lead = seconds_for(waiting_cost_ - unread_cost_ + reading_cost_) / options_.threads;
  if ((read_bytes_ > 0 && read_bytes_ + bytes > options_.memory_bytes) ||
      (offload_ && !is_overtaken && lead > 0.1 + (4 * read_seconds_) && offload_->is_open()))
    return false;
  const std::shared_ptr<Entry> entry = take(unread_, unread_.begin());
  ++reads_;
  reading_cost_ += entry->work().cost;
  read_bytes_ += bytes;
  waiters_->post(entry->turn(), [this, entry] { read(entry); });
  return true;
}

void Decoder::read(const std::shared_ptr<Entry>& entry) {
  const auto start = Clock::now();
  std::string bytes;
  std::exception_ptr failure;
  try {
    bytes = entry->work().read();
  } catch (...) {
    failure = std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  --reads_;
  reading_cost_ -= entry->work().cost;
  blend(read_seconds_, seconds_of(since(start)));
  entry->bytes = std::move(bytes);
  if (failure)
    finish(*entry, {failure});
  else
    enqueue(entry);
  dispatch();
  wanted_.notify_one();
}

bool Decoder::start_send() {
  if (!offload_ || sends_ == kMostSends || !is_short_of_cpu() || !offload_->has_room())
    return false;
  // Threads that wait for reads have CPU to spare, and it is the network that is short.
  const bool may_add_bytes = !ready_.empty() && since(starved_at_) > kStarvedMemory;
  std::optional<Offload::Offer> best;
  std::pair<Entries*, Entries::iterator> chosen;
  double most_saved = 0;
  uint64_t before = reading_cost_;
  for (Entries* entries : {&ready_, &unread_}) {
    size_t considered = 0;
    for (auto at = entries->begin(); at != entries->end() && considered < kMostConsidered;
         ++at, ++considered) {
      const Decoding& work = at->second->work();
      const double own = seconds_for(work.cost);
      const double done_here =
          (seconds_for(std::exchange(before, before + work.cost)) / options_.threads) + own;
      const auto bytes =
          static_cast<double>(work.result_bytes() + (at->second->bytes ? work.stored_bytes() : 0));
      if (own / bytes <= most_saved || at->second->was_sent ||
          (!may_add_bytes && Offload::extra_bytes(work) > 0) ||
          away_bytes_ + work.result_bytes() > options_.memory_bytes)
        continue;
      const auto offer = offload_->offer(work, own);
      if (!offer || offer->seconds > std::max(done_here, seconds_until(at->second->turn())))
        continue;
      best = offer;
      chosen = {entries, at};
      most_saved = own / bytes;
    }
  }
  if (!best) return false;
  const std::shared_ptr<Entry> entry = take(*chosen.first, chosen.second);
  entry->was_sent = true;
  entry->late_at = Clock::now() + duration_of(kLateFactor * best->seconds) + kWatchInterval;
  away_.emplace(entry->key, entry);
  away_bytes_ += entry->work().result_bytes();
  ++sends_;
  offload_->accept(*best);
  const Duration within = duration_of(std::max(seconds_until(entry->turn()), best->seconds));
  waiters_->post(0, [this, entry, offer = *best, within] { send(entry, offer, within); });
  return true;
}

void Decoder::send(const std::shared_ptr<Entry>& entry, const Offload::Offer& offer,
                   Duration within) {
  const Interruptible until_taken_back([&entry, outer = current_interrupt()] {
    if (outer != nullptr) (*outer)();
    if (entry->is_taken_back) throw Error(Code::kCancelled, "the node is late");
  });
  const auto result = offload_->send(offer, entry->work(), within);
  std::unique_lock lock(mutex_);
  const bool is_wanted = away_.erase(entry->key) > 0;
  if (is_wanted && result) {
    lock.unlock();
    std::ranges::copy(result->first, entry->out().begin());
    lock.lock();
    finish(*entry, {.time = result->second, .is_from_node = true});
  } else if (is_wanted) {
    enqueue(entry);
    wanted_.notify_one();
  }
  --sends_;
  away_bytes_ -= entry->work().result_bytes();
  dispatch();
}

// A node's item is taken back once it is late, is nearly due, and is all that its batch waits for.
std::shared_ptr<Decoder::Entry> Decoder::choose() {
  const uint64_t next_turn = ready_.empty() ? kNever : ready_.begin()->second->turn();
  for (auto at = away_.begin(); at != away_.end() && at->second->turn() < next_turn; ++at) {
    Entry& entry = *at->second;
    if (Clock::now() < entry.late_at ||
        seconds_until(entry.turn()) >
            (2 * (seconds_for(entry.work().cost) + read_seconds_)) + step_seconds_)
      continue;
    entry.is_taken_back = true;
    return std::move(away_.extract(at).mapped());
  }
  return ready_.empty() ? nullptr : take(ready_, ready_.begin());
}

void Decoder::work(const std::stop_token& stop) {
  run_in_background();
  const Interruptible until_stopped(stop);
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const std::shared_ptr<Entry> entry = choose();
    dispatch();
    if (!entry) {
      const bool waits_for_reads = reads_ > 0;
      const auto idle_since = Clock::now();
      const bool must_watch = !away_.empty() || !unread_.empty();
      wanted_.wait_for(lock, stop, must_watch ? Duration(kWatchInterval) : std::chrono::seconds(1),
                       [&] { return !ready_.empty() || (!must_watch && !away_.empty()); });
      if (waits_for_reads && since(idle_since) >= kWatchInterval) starved_at_ = Clock::now();
      continue;
    }
    lock.unlock();
    const auto start = Clock::now();
    const Outcome outcome = decode(*entry);
    const double reading = seconds_of(since(start) - outcome.time);
    lock.lock();
    if (!entry->bytes) blend(read_seconds_, reading);
    if (!outcome.failure) {
      blend(spent_seconds_, seconds_of(outcome.time) + 1e-6);
      blend(spent_cost_, static_cast<double>(entry->work().cost));
    }
    finish(*entry, outcome);
  }
}

Decoder::Outcome Decoder::decode(Entry& entry) const {
  Outcome outcome{.was_late = entry.was_sent};
  try {
    const std::string own = entry.bytes ? "" : entry.work().read();
    const auto start = Clock::now();
    const TimeLimit limit(options_.timeout, "decoding it");
    entry.work().decode(entry.bytes ? *entry.bytes : own, entry.out());
    outcome.time = since(start);
  } catch (...) {
    outcome.failure = std::current_exception();
  }
  return outcome;
}

}  // namespace headrace
