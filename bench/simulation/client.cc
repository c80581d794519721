#include "simulation/client.h"

#include "cluster/choice.h"
#include "simulation/control.h"

namespace headrace::simulation {

cluster::Members Rankings::of(const std::shared_ptr<const cluster::View>& view, size_t zone,
                              const File& file, uint64_t index, size_t count) {
  const auto rank = [&] {
    return view->pool_of(kOrigin)->rank(kZones.at(zone), file.name, index, count);
  };
  if (count == 1 + cluster::kSpareNodes) return rank();
  cluster::Members& kept = kept_[{view, zone}][(uint64_t{file.number} << 32U) | index];
  if (kept.size() < count) kept = rank();
  return {kept.begin(), kept.begin() + static_cast<ptrdiff_t>(std::min(count, kept.size()))};
}

struct Client::Asking {
  Request request;
  std::shared_ptr<const cluster::View> view;
  cluster::Members nodes;
  size_t next = 0;
  std::optional<cluster::NodeLoad::Read> counted;
};

Client::Client(World& world, Rankings& rankings, Host& host, uint64_t turn)
    : world_(world), rankings_(rankings), host_(host), turn_(turn), caller_(world, host) {}

void Client::run(std::span<const Stage* const> stages, Action done) {
  view_ = world_.control->view();
  stages_.assign(stages.begin(), stages.end());
  done_ = std::move(done);
  next_stage();
}

// Opening a file asks a node, which asks the origin.
void Client::next_stage() {
  if (stages_.empty()) {
    done_();
    return;
  }
  next_read_ = 0;
  const auto opened = [this] {
    const auto known = world_.control->nodes().front()->known();
    for (const Read& read : stages_.front()->reads) {
      const uint32_t copies = known->copies_of(read.file->object.place, kZones.at(host_.zone));
      if (copies > 1) copies_[read.file] = copies;
    }
    read_more();
  };
  const double way = host_.zone == 0 ? world_.machine.round_trip : world_.machine.link_round_trip;
  world_.events.after(way + world_.machine.origin_latency, opened);
}

void Client::read_more() {
  const Stage& stage = *stages_.front();
  while (running_ < stage.blocks_at_once) {
    for (; open_.size() < stage.files_at_once && next_read_ < stage.reads.size(); ++next_read_)
      open_.push_back({stage.reads[next_read_].file, stage.reads[next_read_].range});
    if (open_.empty()) break;
    auto [file, left] = open_.front();
    open_.pop_front();
    const uint64_t index = left.begin / kBlockBytes;
    const uint64_t end = std::min(left.end, (index + 1) * kBlockBytes);
    if (end < left.end) open_.push_back({file, {end, left.end}});
    const auto known = copies_.find(file);
    const auto asking = std::make_shared<Asking>();
    asking->view = view_;
    asking->request = {
        .file = file,
        .index = index,
        .range = {left.begin % kBlockBytes, end - (index * kBlockBytes)},
        .copies = std::max(known == copies_.end() ? 1 : known->second, view_->members()[0].copies),
        .is_from_client = true};
    choose(*asking, asking->request.copies, false);
    if (asking->request.copies > 1)
      asking->counted.emplace(load_, asking->nodes, asking->request.copies);
    ++running_;
    ask(asking);
  }
  if (running_ > 0) return;
  stages_.pop_front();
  next_stage();
}

void Client::choose(Asking& asking, size_t copies, bool has_turned_hot) {
  const Request& request = asking.request;
  asking.next = 0;
  asking.nodes =
      cluster::with_own_copy_first(rankings_.of(asking.view, host_.zone, *request.file,
                                                request.index, copies + cluster::kSpareNodes),
                                   turn_, request.index, copies, has_turned_hot);
}

void Client::ask(const std::shared_ptr<Asking>& asking) {
  while (asking->next < asking->nodes.size()) {
    const cluster::Member& member = *asking->nodes[asking->next++];
    if (caller_.is_resting(member)) continue;
    caller_.read(member, asking->request,
                 [this, asking](const Answer& answer) { hear(asking, answer); });
    return;
  }
  world_.network.get(host_, asking->request.range.size(), [this, asking] {
    asking->counted.reset();
    take(asking->request);
  });
}

void Client::hear(const std::shared_ptr<Asking>& asking, const Answer& answer) {
  const File* const file = asking->request.file;
  view_ = world_.control->view();
  if (answer.kind <= Answer::kSpread && (answer.copies > 1 || copies_.contains(file)))
    copies_[file] = answer.copies;
  if (answer.kind == Answer::kBytes) {
    asking->counted.reset();
    take(asking->request);
    return;
  }
  asking->request.copies = 0;
  if (answer.kind == Answer::kSpread) choose(*asking, answer.spread, answer.spread > answer.copies);
  if (answer.kind == Answer::kFailure) asking->next = asking->nodes.size();
  ask(asking);
}

void Client::take(const Request& request) {
  world_.delivered_bytes += request.range.size();
  --running_;
  read_more();
}

}  // namespace headrace::simulation
