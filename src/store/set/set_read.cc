#include "store/set/set_read.h"

#include "base/random.h"
#include "base/text.h"
#include "store/set/assembly.h"
#include "store/set/errands.h"

namespace headrace {
namespace {

// A shard is late after this, and four times what the object's members usually take.
constexpr Duration kLeastPatience = std::chrono::milliseconds(30);
constexpr Duration kGuessedTime = std::chrono::milliseconds(50);

// Some stripes of one shard.
struct Fetch {
  void run(const SetObject& object) {
    const Striping& striping = object.striping;
    const uint64_t cell = striping.cell_bytes();
    const uint64_t size = striping.shard_bytes(shard);
    const uint64_t count =
        std::min(stripes.end * cell, size) - std::min(stripes.begin * cell, size);
    bytes = acquire_for_shards(stripes.size() * cell);
    if (count > 0) open_shard(object, shard)->read(stripes.begin * cell, {bytes.get(), count});
    std::fill_n(bytes.get() + count, (stripes.size() * cell) - count, 0);
    if (!striping.is_plain(shard)) return;
    for (uint64_t stripe = stripes.begin; stripe < stripes.end; ++stripe) {
      const Interval range = striping.cell(stripe, shard);
      if (!is_sound_cell(striping, object.sums, range.begin, {at(stripe, cell), range.size()}))
        wrong.insert(stripe);
    }
  }

  const char* at(uint64_t stripe, uint64_t cell) const {
    return bytes.get() + ((stripe - stripes.begin) * cell);
  }

  unsigned shard = 0;
  Interval stripes;
  Clock::time_point late_at;
  bool is_taken = false;
  // The task's, until it has ended.
  Buffer bytes;
  std::set<uint64_t> wrong;
};

class SetReader {
 public:
  SetReader(std::shared_ptr<const SetObject> object, uint64_t offset, std::span<char> out,
            std::set<unsigned>& damaged)
      : object_(std::move(object)),
        scheme_(object_->striping.scheme),
        assembly_(object_->striping, object_->sums, offset, out),
        damaged_(damaged) {}

  void run() {
    bool is_direct = start_direct();
    while (assembly_.lacking().size() > 0) {
      const Clock::time_point now = Clock::now();
      is_direct = is_direct && !cause_ && !has_late(now);
      if (!is_direct) start_more(now);
      if (errands_.have_all_ended()) throw too_few();
      errands_.wait(next_deadline(now));
      for (size_t number = 0; number < fetches_.size(); ++number) take(number);
      assembly_.solve();
    }
    damaged_.insert(assembly_.suspects().begin(), assembly_.suspects().end());
    for (size_t number = 0; number < fetches_.size(); ++number) {
      if (is_late(*fetches_[number], Clock::now())) errands_.give_up(number);
    }
  }

 private:
  SetMember* member_of(unsigned shard) const { return object_->shards[shard].member; }

  static bool is_late(const Fetch& fetch, Clock::time_point now) {
    return !fetch.is_taken && now >= fetch.late_at;
  }

  bool has_late(Clock::time_point now) const {
    return std::ranges::any_of(fetches_, [&](const auto& fetch) { return is_late(*fetch, now); });
  }

  std::optional<Clock::time_point> next_deadline(Clock::time_point now) const {
    std::optional<Clock::time_point> next;
    for (const auto& fetch : fetches_) {
      if (!fetch->is_taken && !is_late(*fetch, now))
        next = std::min(fetch->late_at, next.value_or(fetch->late_at));
    }
    return next;
  }

  // By the median, since a slow member's own record would excuse it.
  Duration patience_for(uint64_t bytes) const {
    std::vector<Duration> times;
    for (const ShardFile& shard : object_->shards) {
      const Duration time =
          shard.member != nullptr ? shard.member->reading.usual_time(bytes) : Duration();
      if (time > Duration()) times.push_back(time);
    }
    std::ranges::sort(times);
    return kLeastPatience + 4 * (times.empty() ? kGuessedTime : times[(times.size() - 1) / 2]);
  }

  void start(unsigned shard, Interval stripes) {
    const uint64_t bytes = stripes.size() * object_->striping.cell_bytes();
    const auto fetch = fetches_.emplace_back(
        std::make_shared<Fetch>(Fetch{shard, stripes, Clock::now() + patience_for(bytes)}));
    errands_.start(*member_of(shard), bytes, [fetch, object = object_] { fetch->run(*object); });
  }

  bool start_direct() {
    if (!scheme_.is_coded()) return false;
    for (unsigned shard = 0; shard < scheme_.data; ++shard) {
      if (assembly_.lacking(shard).size() > 0 &&
          (member_of(shard) == nullptr || member_of(shard)->reading.is_avoided())) {
        return false;
      }
    }
    for (unsigned shard = 0; shard < scheme_.data; ++shard) {
      if (const Interval stripes = assembly_.lacking(shard); stripes.size() > 0)
        start(shard, stripes);
    }
    return true;
  }

  // Each copy of an object is as likely to be first, and the same one is for all its reads.
  auto rank_of(unsigned shard, Clock::time_point now) const {
    const SetMember& member = *member_of(shard);
    const bool has_been_late = std::ranges::any_of(
        fetches_, [&](const auto& fetch) { return fetch->shard == shard && is_late(*fetch, now); });
    return std::tuple(has_been_late || member.reading.is_avoided(),
                      !object_->striping.is_plain(shard), !member.is_near(),
                      mix(derive(0, object_->shards[shard].name), shard));
  }

  // Until enough are here or are expected.
  void start_more(Clock::time_point now) {
    const Interval stripes = assembly_.lacking();
    std::set<unsigned> tried = failed_;
    size_t promising = 0;
    bool expects_any = false;
    for (const auto& fetch : fetches_) {
      const bool covers =
          fetch->stripes.begin <= stripes.begin && stripes.end <= fetch->stripes.end;
      if (is_late(*fetch, now)) {
        if (covers) tried.insert(fetch->shard);
      } else if (covers && tried.insert(fetch->shard).second) {
        ++promising;
        expects_any = expects_any || !fetch->is_taken;
      }
    }
    std::vector<std::pair<decltype(rank_of(0, now)), unsigned>> others;
    for (unsigned shard = 0; shard < scheme_.shards(); ++shard) {
      if (member_of(shard) != nullptr && !tried.contains(shard))
        others.emplace_back(rank_of(shard, now), shard);
    }
    std::ranges::sort(others);
    for (const auto& [rank, shard] : others) {
      if (promising++ >= scheme_.data && expects_any) break;
      start(shard, stripes);
      expects_any = true;
    }
  }

  void take(size_t number) {
    Fetch& fetch = *fetches_[number];
    if (!errands_.has_ended(number) || std::exchange(fetch.is_taken, true)) return;
    if (const std::optional<Error>& failure = errands_.failure(number)) {
      if (failure->code() == Code::kCancelled) throw Error(*failure);
      if (is_damage(*failure)) damaged_.insert(fetch.shard);
      failed_.insert(fetch.shard);
      if (!cause_) cause_ = failure->what();
      return;
    }
    const uint64_t cell = object_->striping.cell_bytes();
    for (uint64_t stripe = fetch.stripes.begin; stripe < fetch.stripes.end; ++stripe) {
      if (!fetch.wrong.contains(stripe)) assembly_.add(stripe, fetch.shard, fetch.at(stripe, cell));
    }
    if (fetch.wrong.empty()) return;
    damaged_.insert(fetch.shard);
    const ShardFile& shard = object_->shards[fetch.shard];
    cause_ = fmt::format("{}: the bytes from {} on fail their checksum",
                         (shard.member->folder() / shard.name).key, *fetch.wrong.begin() * cell);
  }

  Error too_few() const {
    const std::string lack = scheme_.is_coded() ? fmt::format("fewer than {} of its {} shards",
                                                              scheme_.data, scheme_.shards())
                                                : "none of its copies";
    return Error(Code::kCorrupt, "{}: {} can be read{}", object_->name, lack,
                 cause_ ? ": " + *cause_ : "")
        .with_errno(EIO);
  }

  std::shared_ptr<const SetObject> object_;
  Scheme scheme_;
  Assembly assembly_;
  std::set<unsigned>& damaged_;
  Errands errands_{Errands::Kind::kRead};
  std::vector<std::shared_ptr<Fetch>> fetches_;  // By the numbers of their errands.
  std::set<unsigned> failed_;
  std::optional<std::string> cause_;
};

}  // namespace

std::shared_ptr<Reader> open_shard(const SetObject& object, unsigned shard) {
  const Place place = object.shards[shard].member->folder() / object.shards[shard].name;
  const uint64_t size = object.striping.shard_bytes(shard);
  auto reader = place.store->open_known(place.key, size);
  if (reader->info().size != size) {
    throw Error(Code::kCorrupt, "{}: has {} bytes, and was written with {}", place.key,
                reader->info().size, size);
  }
  return reader;
}

bool is_damage(const Error& failure) {
  return failure.code() == Code::kNotFound || failure.code() == Code::kCorrupt ||
         failure.code() == Code::kChanged || failure.errno_value() == EIO;
}

void read_set(const std::shared_ptr<const SetObject>& object, uint64_t offset, std::span<char> out,
              std::set<unsigned>& damaged) {
  SetReader(object, offset, out, damaged).run();
}

}  // namespace headrace
