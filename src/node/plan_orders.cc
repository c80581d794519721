// Every node works out the same plan from a loader's state, and takes its own blocks from it: those
// needed soon as orders, and those needed later as the outlook that eviction goes by.
#include <deque>

#include "base/text.h"
#include "base/workers.h"
#include "cache/page.h"
#include "cluster/cluster_store.h"
#include "cluster/prefix.h"
#include "loader/itinerary.h"
#include "node/orders.h"
#include "store/forwarding_store.h"

namespace headrace::node {
namespace {

constexpr uint64_t kHorizonCaches = 4;
// Fetching earlier than need be pushes out blocks that would have been hits.
constexpr uint64_t kLeadShare = 8;
constexpr size_t kVisitsAtOnce = 16;
constexpr int kMediaRest = 9;  // Times a turn.
constexpr size_t kMostQueued = 4096;
constexpr Duration kPause = std::chrono::milliseconds(250);
constexpr Duration kAfterFailure = std::chrono::seconds(10);

bool is_own(const cluster::Member& self, const cluster::View& view, const std::string& place,
            uint64_t index) {
  const cluster::View::Pool* const pool = view.pool_of(place);
  return pool != nullptr &&
         pool->rank_of(view.find(self.id), object_name("", place), index, self.copies);
}

using Note = std::function<void(const ObjectVersion&, Interval)>;

// Its `fetch` only says what would be fetched, so a dataset itself names its checksums' ranges.
class NotingReader final : public Reader {
 public:
  NotingReader(std::shared_ptr<Reader> real, const Store& store, Note note)
      : real_(std::move(real)),
        object_(cluster::version_of(
            real_->info(),
            cluster::without_links(store.without_links(real_->info().key) + store.query()))),
        note_(std::move(note)) {}

  const ObjectInfo& info() const override { return real_->info(); }
  void read(uint64_t offset, std::span<char> out) const override { real_->read(offset, out); }
  bool is_remote() const override { return true; }
  void fetch(Interval range) const override {
    note_(object_, {range.begin, std::min(range.end, object_.size)});
  }

 private:
  std::shared_ptr<Reader> real_;
  ObjectVersion object_;
  Note note_;
};

class NotingStore final : public ForwardingStore {
 public:
  NotingStore(std::shared_ptr<Store> store, Note note)
      : ForwardingStore(std::move(store)), note_(std::move(note)) {}

 protected:
  std::shared_ptr<Reader> wrap(std::shared_ptr<Reader> reader) const override {
    return std::make_shared<NotingReader>(std::move(reader), *this, note_);
  }

 private:
  Note note_;
};

class PlanOrders final : public Orders {
 public:
  PlanOrders(Site& site, std::function<void()> wake) : site_(site), wake_(std::move(wake)) {}
  ~PlanOrders() override {
    planner_.reset();
    site_.outlook.remove(this);
  }

  void follow(const std::shared_ptr<const IntentRecord>& record,
              const std::shared_ptr<const cluster::View>& view) override {
    site_.outlook.set_pace(this, record->pace);
    const std::lock_guard lock(mutex_);
    record_ = record;
    view_ = view;
    if (!planner_) planner_.emplace([this] { return plan(); });
  }

  void restart() override {
    const std::lock_guard lock(mutex_);
    must_restart_ = true;
    has_caught_up_ = false;
    queue_.clear();
  }

  std::optional<Order> next() override {
    const std::lock_guard lock(mutex_);
    if (queue_.empty()) return std::nullopt;
    auto [step, order] = std::move(queue_.front());
    queue_.pop_front();
    order.worth = {Worth::kPlanned, -Outlook::seconds_until(step, record_->pace)};
    return order;
  }

  bool is_exhausted() const override {
    const std::lock_guard lock(mutex_);
    return queue_.empty() && (has_caught_up_ || !problem_.empty());
  }

  std::string problem() const override {
    const std::lock_guard lock(mutex_);
    return problem_;
  }

 private:
  Duration plan() {
    std::string problem;
    bool has_more = false;
    const auto start = Clock::now();
    try {
      has_more = take_turn();
    } catch (const std::exception& failure) {
      problem = failure.what();
      itinerary_.reset();
    }
    {
      const std::lock_guard lock(mutex_);
      has_caught_up_ = !has_more && !must_restart_;
      problem_ = problem;
    }
    wake_();
    if (!problem.empty()) return kAfterFailure;
    const Duration pause = has_more ? std::chrono::milliseconds(10) : kPause;
    // A plan of media could keep a core busy, which its decoding has more need of.
    return itinerary_->has_media()
               ? std::clamp<Duration>(kMediaRest * since(start), pause, std::chrono::seconds(1))
               : pause;
  }

  bool take_turn() {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const IntentRecord> record = record_;
    const std::shared_ptr<const cluster::View> view = view_;
    const bool restarts = std::exchange(must_restart_, false);
    lock.unlock();
    if (restarts || !itinerary_) {
      ordered_ = 0;
      indexed_.clear();
    }
    if (!itinerary_) open(*record);
    const uint64_t room = room_for(*record, *view);
    const uint64_t step = record->pace.step;
    unpublished_ += itinerary_->advance(step, kHorizonCaches * room);
    if (restarts || (unpublished_ > 0 && (unpublished_ > itinerary_->visits().size() / 16 ||
                                          itinerary_->is_at_horizon()))) {
      publish(*view);
    }
    const uint64_t lead = record->intent->is_running ? room / kLeadShare : room / 4 * 3;
    return order_ahead(step, lead) || !itinerary_->is_at_horizon();
  }

  uint64_t room_for(const IntentRecord& record, const cluster::View& view) const {
    const auto nodes = std::ranges::count(view.members(), site_.self.zone, &cluster::Member::zone);
    return std::min(site_.capacity_bytes() * std::max<uint64_t>(nodes, 1) / site_.self.copies,
                    site_.snapshot()->tenant(record.tenant)->cache_bytes);
  }

  void open(const IntentRecord& record) {
    const State state = decode_state(record.intent->state, "the plan's state");
    const Opener served =
        cluster::with_cluster(site_.origins_for(record.tenant), site_.client_for(record.tenant));
    const Opener opener = [this, served](const std::string& typed) {
      Place place = served(cluster::without_links(typed));
      place.store = std::make_shared<NotingStore>(
          place.store,
          [this](const ObjectVersion& object, Interval range) { note(object, range); });
      return place;
    };
    std::vector<std::shared_ptr<const Source>> sources;
    std::set<uint32_t> left_out;
    const PlanAids aids{
        [](size_t count, const auto& job) { parallel_for(count, kVisitsAtOnce, job); }};
    index_bytes_ = 0;
    for (const auto& [name, facts] : state.run.sources) {
      Source::Opened opened;
      if (state.run.edits.back().curriculum.sources.contains(name) &&
          site_.origins.has(cluster::without_links(facts.place))) {
        opened = Source::open(opener, name, state.run.shuffle.seed, facts);
        for (const ShardInfo& shard :
             opened.dataset ? opened.dataset->manifest().shards : std::span<const ShardInfo>())
          index_bytes_ += shard.index_bytes;
      } else {
        left_out.insert(static_cast<uint32_t>(sources.size()));
      }
      sources.push_back(
          std::make_shared<const Source>(opener, name, state.run, opened, aids, false));
    }
    itinerary_ = std::make_unique<Itinerary>(
        state.run, std::move(sources), Ranks{{0, 1}, 1},
        Interval{std::min(state.step, record.intent->end_step), record.intent->end_step},
        std::move(left_out));
  }

  void publish(const cluster::View& view) {
    std::vector<Outlook::Use> uses;
    std::map<std::pair<uint32_t, size_t>, std::string> places;
    const auto add = [&](const std::string& place, Interval bytes, uint64_t step) {
      for_each_block(bytes, [&](uint64_t index, Interval) {
        if (is_own(site_.self, view, place, index))
          uses.push_back({object_name("", place), index, step});
      });
    };
    for (const Visit& visit : itinerary_->visits()) {
      for (const StoredRange& range : visit.ranges)
        add(range.file.typed(), range.bytes, visit.first_step);
      for (const Dataset::Extent& extent : visit.extents) {
        std::string& place = places[{visit.source, extent.shard}];
        if (place.empty()) {
          const Place file = itinerary_->source(visit).dataset()->files_of(extent.shard).front();
          place = cluster::without_links(file.store->without_links(file.key) + file.store->query());
        }
        add(place, extent.bytes, visit.first_step);
      }
    }
    site_.outlook.set_uses(this, std::move(uses));
    unpublished_ = 0;
  }

  // Whether it has left some for the next turn.
  bool order_ahead(uint64_t step, uint64_t lead_bytes) {
    std::vector<const Visit*> visits;
    uint64_t ahead_bytes = 0;
    for (const Visit& visit : itinerary_->visits()) {
      if (ahead_bytes > lead_bytes || visits.size() == kVisitsAtOnce) break;
      if (visit.first_step >= step) ahead_bytes += visit.bytes;
      if (visit.number >= ordered_) visits.push_back(&visit);
    }
    if (visits.empty()) return false;
    {
      const std::lock_guard lock(mutex_);
      if (queue_.size() > kMostQueued) return true;
      noted_step_ = visits.front()->first_step;
    }
    // An index is read all over, so it comes whole, if all of them are small.
    const bool with_indexes = index_bytes_ < lead_bytes / 2;
    parallel_for(visits.size(), kVisitsAtOnce, [&](size_t i) { order(*visits[i], with_indexes); });
    ordered_ = visits.back()->number + 1;
    return true;
  }

  void order(const Visit& visit, bool with_index) {
    for (const StoredRange& range : visit.ranges)
      itinerary_->source(visit).media()->dataset().fetch(range);
    const auto dataset = itinerary_->source(visit).dataset();
    for (const Dataset::Extent& extent : visit.extents) {
      const Shard& shard = dataset->shard(extent.shard);
      std::unique_lock lock(mutex_);
      const bool is_new = with_index && indexed_.emplace(visit.source, extent.shard).second;
      lock.unlock();
      if (is_new) shard.index.file().fetch({0, shard.index.file().size()});
      shard.tokens.fetch(extent.bytes);
      if (!dataset->has_masks()) continue;
      const uint64_t bits = 8 * width_of(dataset->manifest().token_type);
      shard.mask.fetch({extent.bytes.begin / bits, divide_up(extent.bytes.end, bits)});
    }
  }

  void note(const ObjectVersion& object, Interval range) {
    const std::lock_guard lock(mutex_);
    for_each_block(range, [&](uint64_t index, Interval part) {
      if (is_own(site_.self, *view_, object.place, index))
        queue_.emplace_back(noted_step_, Order{object, index, slices_of(part)});
    });
  }

  Site& site_;
  std::function<void()> wake_;

  mutable std::mutex mutex_;
  std::shared_ptr<const IntentRecord> record_;
  std::shared_ptr<const cluster::View> view_;
  std::deque<std::pair<uint64_t, Order>> queue_;  // With their steps.
  uint64_t noted_step_ = 0;
  bool must_restart_ = false;
  bool has_caught_up_ = false;
  std::string problem_;

  // The planner's own.
  std::unique_ptr<Itinerary> itinerary_;
  std::set<std::pair<uint32_t, size_t>> indexed_;  // Sources and shards.
  uint64_t index_bytes_ = 0;
  uint64_t ordered_ = 0;  // The number of the first visit that is not.
  size_t unpublished_ = 0;
  std::optional<Ticker> planner_;
};

}  // namespace

std::unique_ptr<Orders> make_plan_orders(Site& site, std::function<void()> wake) {
  return std::make_unique<PlanOrders>(site, std::move(wake));
}

}  // namespace headrace::node
