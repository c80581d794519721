// The simulated hardware: hosts, the link between two zones, and the origin.
//
// Each way of each link has a rate, which its transfers share equally. One joins all the links that
// it passes at once, and arrives when the slowest has sent it. There are no packets, so no loss, no
// slow start and no acknowledgements.
#pragma once

#include <array>
#include <cmath>

#include "base/json.h"
#include "simulation/events.h"

namespace headrace::simulation {

// bench/simulation/machine.py says what these are.
struct Machine {
  explicit Machine(const Field& root);

  double listing_seconds(uint64_t names) const {
    const uint64_t pages = 1 + (names / 1000);
    return page_seconds * static_cast<double>(pages);
  }

  double node_rate, node_requests, host_rate, disk_rate, round_trip;
  double link_rate, link_round_trip, silence;
  double origin_rate, origin_requests, origin_latency, origin_stream, page_seconds;
  double catalog_cores, catalog_rate, heartbeat_cost, reading_cost, change_cost, tally_cost;
};

// Of requests, which are taken up one after another at a rate.
class Turns {
 public:
  explicit Turns(double rate) : rate_(rate) {}

  double next(double now) { return free_at_ = std::max(free_at_, now) + (1 / rate_); }

 private:
  double rate_;
  double free_at_ = 0;
};

class Line {
 public:
  struct Transfer {
    unsigned lines = 0;  // That have yet to send it.
    double not_before = 0;
    double latency = 0;
    Action arrived;
  };

  explicit Line(double rate) : rate_(rate) {}

  void carry(Events& events, uint64_t bytes, const std::shared_ptr<Transfer>& transfer);

 private:
  void advance(double now);
  void set_timer(Events& events);
  void ring(Events& events);

  double rate_;
  double served_ = 0;  // Bytes that a transfer would have had, had it been here from the start.
  double served_at_ = 0;
  double timer_at_ = HUGE_VAL;
  std::multimap<double, std::shared_ptr<Transfer>> transfers_;  // By what they end at.
};

inline constexpr std::array<const char*, 2> kZones{"a", "b"};  // The origin is in the first.

struct Host {
  Host(size_t own_zone, double rate) : zone(own_zone), out(rate), in(rate) {}

  size_t zone;
  Line out;
  Line in;
};

class Network {
 public:
  Network(Events& events, const Machine& machine);

  double round_trip(const Host& one, const Host& other) const;
  void send(Host& from, Host& to, uint64_t bytes, Action arrived);

  void get(Host& to, uint64_t bytes, Action arrived);
  void put(Host& from, uint64_t bytes, Action stored);

  uint64_t origin_bytes() const { return origin_bytes_; }
  uint64_t crossed_bytes() const { return crossed_bytes_; }

 private:
  void carry(Host& from, Host& to, uint64_t bytes, double least_seconds, Action arrived);
  double origin_turn();

  Events& events_;
  const Machine& machine_;
  std::array<Line, 2> links_;  // By the zone that they leave.
  Host origin_;
  Turns origin_requests_;
  uint64_t origin_bytes_ = 0;
  uint64_t crossed_bytes_ = 0;
};

}  // namespace headrace::simulation
