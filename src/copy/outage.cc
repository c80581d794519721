#include "copy/outage.h"

#include "base/settings.h"

namespace headrace {
namespace {

constexpr unsigned kMostRefusals = 20;
constexpr Duration kLongestLookUp = std::chrono::seconds(3);

bool answers(const Place& place) {
  if (!place.is_remote()) return true;
  try {
    // The failure has already used up the store's patience.
    const Interruptible briefly([start = Clock::now()] {
      if (since(start) > kLongestLookUp) throw Error(Code::kIo, "no answer");
    });
    place.stat();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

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

void clear_leftovers(const Place& place, Duration idle) {
  try {
    place.store->clear_abandoned(place.key, idle);
  } catch (const Error& problem) {
    if (problem.code() == Code::kCancelled) throw;
    warn(fmt::format("unfinished uploads may be left: {}", problem.what()));
  }
}

}  // namespace headrace
