#include "proxy/faults.h"

#include <array>
#include <stdexcept>

namespace headrace::proxy {
namespace {

constexpr std::array kCuts{Fault::kCutBefore, Fault::kCutInBody, Fault::kCutAfter};

Fault cut_named(const std::string& place) {
  for (const Fault cut : kCuts)
    if (name_of(cut) == "cut_" + place) return cut;
  if (place != "any") throw std::invalid_argument("no such place");
  return Fault::kNone;
}

}  // namespace

std::string_view name_of(Fault fault) {
  constexpr std::array kNames{"",         "stuck_before", "stuck_body", "slow_down", "cut_before",
                              "cut_body", "cut_after",    "over_limit", "outage",    "flip"};
  return kNames.at(static_cast<size_t>(fault));
}

void Faults::set(const std::string& name, const std::string& value) {
  const std::lock_guard lock(mutex_);
  if (name == "seed")
    random_.seed(std::stoull(value));
  else if (name == "rtt_ms")
    rtt_ms_ = std::stod(value);
  else if (name == "stuck")
    stuck_ = std::stod(value);
  else if (name == "stuck_seconds")
    stuck_seconds_ = std::stod(value);
  else if (name == "slow_down")
    slow_down_ = std::stod(value);
  else if (name == "cut")
    cut_ = std::stod(value);
  else if (name == "cut_at")
    cut_at_ = cut_named(value);
  else if (name == "most_requests")
    most_requests_ = std::stoull(value);
  else if (name == "outage")
    is_out_ = value == "True";
  else if (name == "flip")
    flips_ = std::stoull(value);
  else if (name == "flip_path")
    flip_path_ = value;
  else if (name == "only_path")
    only_path_ = value;
  else
    throw std::invalid_argument("no such setting");
}

Fault Faults::pick() {
  const double share = static_cast<double>(random_() >> 11) * 0x1p-53;
  const uint64_t place = random_();
  if (share < stuck_) return place % 2 == 0 ? Fault::kStuckBefore : Fault::kStuckInBody;
  if (share < stuck_ + slow_down_) return Fault::kSlowDown;
  if (share >= stuck_ + slow_down_ + cut_) return Fault::kNone;
  return cut_at_ == Fault::kNone ? kCuts.at(place % kCuts.size()) : cut_at_;
}

Fate Faults::draw(uint64_t running, std::string_view target) {
  const std::lock_guard lock(mutex_);
  if (is_out_) return {Fault::kOutage};
  if (target.find(only_path_) == std::string_view::npos) return {};
  const bool is_over = most_requests_ != 0 && running > most_requests_;
  return {is_over ? Fault::kOverLimit : pick(), rtt_ms_ / 1000, stuck_seconds_};
}

bool Faults::take_flip(std::string_view target) {
  const std::lock_guard lock(mutex_);
  if (flips_ == 0 || target.find(flip_path_) == std::string_view::npos) return false;
  --flips_;
  return true;
}

}  // namespace headrace::proxy
