#include "copy/outage.h"

namespace headrace {
namespace {

constexpr unsigned kMostRefusals = 20;
constexpr Duration kLongestLookUp = std::chrono::seconds(3);

bool can_look_up(const Place& place) {
  try {
    check_interrupt();
    place.stat();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

bool answers(const Place& place) {
  if (!place.is_remote()) return true;
  // The failure has already used up the store's patience.
  const Interruptible briefly([start = Clock::now()] {
    if (since(start) > kLongestLookUp) throw Error(Code::kIo, "no answer");
  });
  return can_look_up(place) || can_look_up(place.parent());
}

void Outage::rethrow_if_general(const Error& problem, const Place& read, const Place& changed) {
  if (problem.code() == Code::kCancelled) throw Error(problem);
  check_interrupt();
  const std::string_view message = problem.what();
  if (!has_scheme(message) || problem.code() == Code::kCorrupt ||
      problem.code() == Code::kChanged) {
    return;
  }
  const bool is_refusal = problem.code() == Code::kIo && message.starts_with(changed.key);
  if ((is_refusal && ++refusals_ >= kMostRefusals) || !answers(changed) ||
      (&read != &changed && !answers(read))) {
    throw Error(problem);
  }
}

}  // namespace headrace
