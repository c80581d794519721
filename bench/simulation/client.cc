#include "simulation/client.h"

#include "cluster/choice.h"
#include "simulation/control.h"

namespace headrace::simulation {
namespace {

constexpr uint64_t kMemberBytes = 220;

}  // namespace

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

Client::Client(World& world, Rankings& rankings, Host& host, uint64_t turn, uint64_t processes)
    : world_(world),
      rankings_(rankings),
      host_(host),
      turn_(turn),
      processes_(processes),
      caller_(world, host) {}

// All are told of the same node, and ask it who the others are.
void Client::run(std::span<const Stage* const> stages, Action done) {
  stages_.assign(stages.begin(), stages.end());
  done_ = std::move(done);
  fetch_view(*world_.control->nodes().front(), [this] { next_stage(); });
}

void Client::next_stage() {
  if (stages_.empty()) {
    done_();
    return;
  }
  next_read_ = 0;
  std::vector<const File*> fresh;
  for (const Read& read : stages_.front()->reads) {
    if (opened_.insert(read.file).second) fresh.push_back(read.file);
  }
  const Action one_is_open = after_all(fresh.size(), [this] { read_more(); });
  for (const File* file : fresh) open(*file, one_is_open);
}

// A node says what version it has, and how many copies.
void Client::open(const File& file, const Action& done) {
  const cluster::Members nodes = rankings_.of(view_, host_.zone, file, 0, 1 + cluster::kSpareNodes);
  const auto living = std::ranges::find_if(nodes, [this](const cluster::Member* member) {
    return !world_.nodes.at(member->hash)->is_dead();
  });
  Node& node = *world_.nodes.at((living == nodes.end() ? nodes[0] : *living)->hash);
  world_.events.at(
      node.turn(world_.events.now()) + world_.machine.round_trip, [this, &file, &node, done] {
        node.look_up(file, [this, &file, &node, done] {
          const uint32_t copies = node.known()->copies_of(file.object.place, kZones.at(host_.zone));
          if (copies > 1) copies_[&file] = copies;
          done();
        });
      });
}

// At most four times a second, after a silence or an answer that shows a newer view.
void Client::refresh() {
  if (world_.events.now() < refresh_after_) return;
  refresh_after_ = HUGE_VAL;
  const auto& nodes = world_.control->nodes();
  fetch_view(*nodes[world_.events.draw() % nodes.size()], [] {});
}

void Client::fetch_view(Node& from, Action done) {
  world_.network.send(from.host(), host_,
                      processes_ * kMemberBytes * world_.control->nodes().size(),
                      [this, view = world_.control->view(), done = std::move(done)] {
                        view_ = view;
                        refresh_after_ = world_.events.now() + 0.25;
                        done();
                      });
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
    if (asking->next > 0 && world_.machine.silence > 0 &&
        caller_.is_resting(*asking->nodes[asking->next - 1]))
      asking->request.passed.push_back(asking->nodes[asking->next - 1]->hash);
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
  if (answer.kind == Answer::kSilence || view_ != world_.control->view()) refresh();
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
