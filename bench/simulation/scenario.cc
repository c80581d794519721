#include "simulation/scenario.h"

#include <nlohmann/json.hpp>
#include <ranges>

#include "node/copies.h"
#include "simulation/control.h"
#include "simulation/save.h"

namespace headrace::simulation {
namespace {

constexpr double kLongestRun = 86'400;
constexpr uint64_t kAnswerBytes = 200;
// A follower's poll and report, and the notice of a switch.
constexpr double kPoll = 0.5;
constexpr double kBetweenReports = 3;
constexpr double kNotice = 2;
constexpr double kChecksumsAtOnce = 32;

class Scenario {
 public:
  explicit Scenario(const Field& root)
      : root_(root),
        world_(root["seed"].integer(), root["machine"]),
        control_(world_, {root["nodes"]["a"].integer(1), root["nodes"]["b"].integer()},
                 static_cast<uint32_t>(root["copies"].integer(1, kMostCopies))),
        workload_(make_workload(world_, root["job"])) {
    world_.reads_per_copy = static_cast<uint32_t>(root["reads_per_copy"].integer());
    world_.most_copies = node::Tenant().copies;
    if (const auto save = root.find("save")) save_.emplace(world_, *save, workload_.files);
    make_clients(root["job"]["zones"].elements());
    if (const auto kills = root.find("kills")) doom(*kills);
  }

  Json run() {
    const auto hint = root_.find("hint");
    const auto lead = hint ? hint->find("lead") : std::nullopt;
    if (hint)
      send_hints(*hint, [this, waits = !lead] {
        ready_at_ = world_.events.now();
        if (waits) start_job();
      });
    const auto in_time = [this, hint, lead] {
      if (lead || !hint) world_.events.after(lead ? lead->number() : 0, [this] { start_job(); });
    };
    if (save_) {
      save_->start(in_time);
    } else {
      in_time();
    }
    while (!ended_at_ || (hint && !ready_at_)) {
      if (!world_.events.step() || world_.events.now() > kLongestRun)
        throw Error(Code::kIo, "the simulation is stuck");
    }
    if (world_.delivered_bytes != workload_.bytes())
      throw Error(Code::kCorrupt, "{} bytes were read of {}", world_.delivered_bytes,
                  workload_.bytes());
    return figures();
  }

 private:
  static size_t zone_named(const Field& name) { return name.text() == kZones[0] ? 0 : 1; }

  void make_clients(const std::vector<Field>& zones) {
    for (size_t number = 0; number < workload_.readers.size(); ++number) {
      if (number % workload_.readers_of_host == 0)
        hosts_.emplace_back(zone_named(zones[hosts_.size() % zones.size()]),
                            world_.machine.host_rate);
      // A process with no rank draws its turn.
      clients_.emplace_back(world_, rankings_, hosts_.back(),
                            root_["release"].boolean() ? world_.events.draw() : number,
                            workload_.processes_of_reader);
    }
  }

  void doom(const Field& kills) {
    for (const auto& node : std::views::reverse(control_.nodes())) {
      if (doomed_.size() == kills["count"].integer() || node->self().zone != kills["zone"].text())
        continue;
      node->doom();
      doomed_.push_back(node.get());
    }
    if (kills["from_hint"].boolean()) set_kills(kills);
  }

  void set_kills(const Field& kills) {
    for (Node* node : std::exchange(doomed_, {})) {
      world_.events.after(
          kills["after"].number() + (kills["spread"].number() * world_.events.uniform()),
          [this, node] { control_.kill(*node); });
    }
  }

  // So many wrong bytes for each right one, among them.
  const File& wrong_file(const std::string& beside, uint64_t number, uint64_t bytes) {
    return world_.file(fmt::format("{}.{}", beside.substr(kOrigin.size() + 1), number), bytes);
  }

  node::Files files_to_hint(double wrong_share) {
    node::Files files;
    for (const File* file : save_ ? std::vector<const File*>() : workload_.files) {
      files.push_back(file->object);
      const auto wrong =
          static_cast<uint64_t>(wrong_share * static_cast<double>(file->object.size));
      if (wrong > 0) files.push_back(wrong_file(file->object.place, 0, wrong).object);
    }
    std::ranges::sort(files);
    return files;
  }

  void plan_to_hint(double wrong_share) {
    double owed = 0;
    for (const node::Order& order : workload_.planned) {
      world_.planned.push_back(order);
      owed += wrong_share;
      const auto due = static_cast<uint64_t>(owed);
      owed -= static_cast<double>(due);
      for (uint64_t number = due; number > 0; --number) {
        world_.planned.push_back(order);
        world_.planned.back().object =
            wrong_file(order.object.place, number, order.object.size).object;
      }
    }
    for (const node::Order& order : world_.planned) hinted_bytes_ += order.bytes();
    held_bytes_ = hinted_bytes_;
  }

  void send_hints(const Field& hint, const Action& ready) {
    const double wrong_share = (1 / hint["precision"].number()) - 1;
    const Action one_is_ready = after_all(workload_.planned.empty() ? 1 : 2, ready);
    Intent intent{.kind = Intent::Kind::kPlan, .is_running = false};
    size_t nodes = 1;
    for (const Field& zone : hint["zones"].elements()) {
      intent.zones.push_back(zone.text());
      nodes = std::max(nodes, control_.view()->pool_of(kOrigin)->size_of(zone.text()));
    }
    if (!workload_.planned.empty()) {
      plan_to_hint(wrong_share);
      control_.submit({.id = "plan",
                       .intent = std::make_shared<const Intent>(intent),
                       .files = std::make_shared<const node::Files>()},
                      one_is_ready);
    }
    const auto files = std::make_shared<const node::Files>(files_to_hint(wrong_share));
    uint64_t blocks = 0;
    uint64_t bytes = 0;
    for (const ObjectVersion& file : *files) blocks += file.blocks(), bytes += file.size;
    intent.kind = save_ ? Intent::Kind::kCheckpoint : Intent::Kind::kFiles;
    intent.copies = copies_ =
        std::max(static_cast<uint32_t>(hint["copies"].integer()),
                 node::copies_for_readers(static_cast<uint32_t>(hint["readers"].integer()), blocks,
                                          nodes, world_.most_copies));
    hinted_bytes_ += bytes;
    held_bytes_ += bytes * intent.zones.size() * std::min<uint64_t>(copies_, nodes);
    // It is admitted once the origin has listed its whole folder.
    const uint64_t names = std::max<uint64_t>(files->size(), hint["names"].integer());
    const double listing = world_.machine.listing_seconds(names);
    world_.events.after(listing, [this, intent, files, one_is_ready] {
      control_.submit({.id = "files",
                       .intent = std::make_shared<const Intent>(intent),
                       .is_sealed = !save_,
                       .files = files},
                      one_is_ready);
      if (save_) save_->watch("files");
    });
  }

  void start_job() {
    started_at_ = world_.events.now();
    if (const auto kills = root_.find("kills")) set_kills(*kills);
    const bool is_release = root_["release"].boolean();
    const Action one_is_done = after_all(clients_.size(), [this, is_release] {
      ended_at_ = world_.events.now() + (is_release ? kNotice : 0);
    });
    uint64_t blocks = 0;
    for (const File* file : workload_.files) blocks += file->object.blocks();
    const double summing =
        static_cast<double>(blocks) / kChecksumsAtOnce * world_.machine.round_trip;
    for (size_t number = 0; number < clients_.size(); ++number) {
      if (is_release) {
        world_.events.after(summing + (kPoll * world_.events.uniform()),
                            [this, number, one_is_done] { follow(number, one_is_done); });
        continue;
      }
      clients_[number].run(workload_.readers[number], one_is_done);
    }
  }

  void keep_reporting(Host& host) {
    control_.transact(host, world_.machine.heartbeat_cost, kAnswerBytes, [this, &host] {
      world_.events.after(kBetweenReports + (kPoll / 2), [this, &host] { keep_reporting(host); });
    });
  }

  // It reads back its last files. Its first word of being ready has all the others' counted.
  void follow(size_t number, const Action& ready) {
    Host& host = clients_[number].host();
    keep_reporting(host);
    const Stage& stage = *workload_.readers[number].front();
    const auto last_bytes = static_cast<double>(stage.reads[0].range.size() *
                                                std::min(stage.reads.size(), stage.files_at_once));
    const double cost = world_.machine.heartbeat_cost +
                        (world_.machine.tally_cost *
                         std::max(1.0, static_cast<double>(clients_.size()) /
                                           static_cast<double>(control_.nodes().size())));
    clients_[number].run(workload_.readers[number], [this, &host, last_bytes, cost, ready] {
      world_.events.after(last_bytes / world_.machine.disk_rate, [this, &host, cost, ready] {
        control_.transact(host, cost, kAnswerBytes, ready);
      });
    });
  }

  Json figures() const {
    const double end = ended_at_.value_or(0);
    return {{"seconds", end - started_at_},
            {"started_at", started_at_},
            {"ready_at", ready_at_.value_or(0)},
            {"written_at", save_ ? save_->written_at : 0},
            {"committed_at", save_ ? save_->committed_at : 0},
            {"told_at", save_ ? save_->told_at : 0},
            {"copies", copies_},
            {"hinted_bytes", hinted_bytes_},
            {"held_bytes", held_bytes_},
            {"read_bytes", world_.delivered_bytes},
            {"origin_bytes", world_.network.origin_bytes()},
            {"crossed_bytes", world_.network.crossed_bytes()},
            {"moved_bytes", world_.moved_bytes},
            {"failed_calls", world_.failed_calls},
            {"catalog_cores", control_.busy_seconds() / world_.events.now()},
            {"catalog_wait", control_.longest_wait()},
            {"events", world_.events.count()}};
  }

  Field root_;
  World world_;
  Control control_;
  Workload workload_;
  std::optional<Save> save_;
  Rankings rankings_;
  std::deque<Host> hosts_;
  std::deque<Client> clients_;
  std::vector<Node*> doomed_;

  uint32_t copies_ = 0;
  uint64_t hinted_bytes_ = 0;
  uint64_t held_bytes_ = 0;
  double started_at_ = 0;
  std::optional<double> ready_at_;
  std::optional<double> ended_at_;
};

}  // namespace

Json simulate(const Field& scenario) { return Scenario(scenario).run(); }

}  // namespace headrace::simulation
