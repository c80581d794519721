#include "simulation/caller.h"

#include "simulation/node.h"

namespace headrace::simulation {

bool Caller::is_resting(const cluster::Member& member) const {
  const auto found = down_until_.find(member.hash);
  return found != down_until_.end() && world_.events.now() < found->second;
}

void Caller::read(const cluster::Member& member, const Request& request, Answered answered) {
  Node& node = *world_.nodes.at(member.hash);
  if (node.is_doomed()) {
    // Its answer counts only if it arrives before the node's death.
    const auto waiting = std::make_shared<Answered>(std::move(answered));
    answered = [waiting, &node](const Answer& answer) {
      if (!node.is_dead()) std::exchange(*waiting, {})(answer);
    };
    node.at_death([this, waiting, hash = member.hash] {
      if (!*waiting) return;
      world_.events.after(world_.machine.silence, [this, waiting, hash] {
        ++world_.failed_calls;
        down_until_[hash] = world_.events.now() + std::clamp(8 * world_.machine.silence, 0.5, 20.0);
        (*waiting)({Answer::kSilence});
      });
    });
  }
  world_.events.at(
      node.turn(world_.events.now()) + (world_.network.round_trip(host_, node.host()) / 2),
      [this, &node, request, answered = std::move(answered)]() mutable {
        node.serve(request, host_, std::move(answered));
      });
}

}  // namespace headrace::simulation
