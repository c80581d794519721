#include "simulation/network.h"

namespace headrace::simulation {

Machine::Machine(const Field& root)
    : node_rate(root["node_rate"].number()),
      node_requests(root["node_requests"].number()),
      host_rate(root["host_rate"].number()),
      disk_rate(root["disk_rate"].number()),
      round_trip(root["round_trip"].number()),
      link_rate(root["link_rate"].number()),
      link_round_trip(root["link_round_trip"].number()),
      silence(root["silence"].number()),
      origin_rate(root["origin_rate"].number()),
      origin_requests(root["origin_requests"].number()),
      origin_latency(root["origin_latency"].number()),
      origin_stream(root["origin_stream"].number()),
      page_seconds(root["page_seconds"].number()),
      catalog_cores(root["catalog_cores"].number()),
      catalog_rate(root["catalog_rate"].number()),
      heartbeat_cost(root["heartbeat_cost"].number()),
      reading_cost(root["reading_cost"].number()),
      change_cost(root["change_cost"].number()),
      tally_cost(root["tally_cost"].number()) {}

void Line::advance(double now) {
  const double seconds = now - std::exchange(served_at_, now);
  served_ =
      transfers_.empty() ? 0 : served_ + (seconds * rate_ / static_cast<double>(transfers_.size()));
}

// One that rings early does no harm.
void Line::set_timer(Events& events) {
  if (transfers_.empty()) return;
  const double time = events.now() + ((transfers_.begin()->first - served_) *
                                      static_cast<double>(transfers_.size()) / rate_);
  if (time >= timer_at_) return;
  timer_at_ = time;
  events.at(time, [this, &events] {
    if (events.now() >= timer_at_) ring(events);
  });
}

void Line::ring(Events& events) {
  timer_at_ = HUGE_VAL;
  advance(events.now());
  while (!transfers_.empty() && transfers_.begin()->first < served_ + 1) {
    const auto transfer = std::move(transfers_.extract(transfers_.begin()).mapped());
    if (--transfer->lines > 0) continue;
    events.at(std::max(events.now(), transfer->not_before) + transfer->latency,
              std::move(transfer->arrived));
  }
  set_timer(events);
}

void Line::carry(Events& events, uint64_t bytes, const std::shared_ptr<Transfer>& transfer) {
  advance(events.now());
  ++transfer->lines;
  transfers_.emplace_hint(transfers_.end(), served_ + static_cast<double>(bytes), transfer);
  set_timer(events);
}

Network::Network(Events& events, const Machine& machine)
    : events_(events),
      machine_(machine),
      links_{Line(machine.link_rate), Line(machine.link_rate)},
      origin_(0, machine.origin_rate),
      origin_requests_(machine.origin_requests) {}

double Network::round_trip(const Host& one, const Host& other) const {
  return one.zone == other.zone ? machine_.round_trip : machine_.link_round_trip;
}

void Network::carry(Host& from, Host& to, uint64_t bytes, double least_seconds, Action arrived) {
  const auto transfer = std::make_shared<Line::Transfer>(
      0, events_.now() + least_seconds, round_trip(from, to) / 2, std::move(arrived));
  from.out.carry(events_, bytes, transfer);
  to.in.carry(events_, bytes, transfer);
  if (from.zone == to.zone) return;
  links_.at(from.zone).carry(events_, bytes, transfer);
  crossed_bytes_ += bytes;
}

void Network::send(Host& from, Host& to, uint64_t bytes, Action arrived) {
  carry(from, to, bytes, 0, std::move(arrived));
}

// Half of its latency is fixed, and half exponential.
double Network::origin_turn() {
  return origin_requests_.next(events_.now()) +
         (machine_.origin_latency * (1 - std::log(1 - events_.uniform())) / 2);
}

void Network::get(Host& to, uint64_t bytes, Action arrived) {
  origin_bytes_ += bytes;
  events_.at(origin_turn() + (round_trip(origin_, to) / 2),
             [this, &to, bytes, arrived = std::move(arrived)]() mutable {
               carry(origin_, to, bytes, static_cast<double>(bytes) / machine_.origin_stream,
                     std::move(arrived));
             });
}

void Network::put(Host& from, uint64_t bytes, Action stored) {
  carry(from, origin_, bytes, static_cast<double>(bytes) / machine_.origin_stream,
        [this, stored = std::move(stored)]() mutable {
          events_.at(origin_turn(), std::move(stored));
        });
}

}  // namespace headrace::simulation
