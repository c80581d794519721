#include "intent/kept_intent.h"

#include <utility>

#include "base/settings.h"

namespace headrace {
namespace {

constexpr Duration kLease = std::chrono::seconds(60);
constexpr Duration kRenewal = std::chrono::seconds(10);
constexpr Duration kPacedRenewal = std::chrono::seconds(1);
constexpr Duration kAfterRefusal = std::chrono::minutes(5);

}  // namespace

KeptIntent::KeptIntent(std::shared_ptr<IntentSink> sink, Intent intent,
                       std::function<RunPace()> pace)
    : sink_(std::move(sink)), intent_(std::move(intent)), pace_(std::move(pace)) {
  intent_.ttl = kLease;
  ticker_.emplace([this] { return keep(); });
}

KeptIntent::~KeptIntent() {
  {  // One that is on its way would be left behind.
    const std::unique_lock lock(sending_,
                                std::chrono::system_clock::now() + std::chrono::seconds(1));
    is_ending_ = true;
  }
  ticker_.reset();
  if (id_.empty()) return;
  try {
    const Interruptible whatever_the_caller_was_told([] {});
    const TimeLimit limit(std::chrono::seconds(1), "ending an intent");
    sink_->cancel(id_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its lease will run out.
  }
}

Duration KeptIntent::keep() {
  const std::lock_guard lock(sending_);
  if (is_ending_) return kRenewal;
  try {
    if (id_.empty()) {
      id_ = sink_->submit(intent_);
    } else {
      sink_->renew(id_, pace_ ? std::optional(pace_()) : std::nullopt);
    }
  } catch (const Error& problem) {
    const Code code = problem.code();
    if (code == Code::kCancelled) return kRenewal;
    if (!id_.empty() && code == Code::kState) return kLongestLease;  // Somebody has cancelled it.
    if (!id_.empty() && code == Code::kNotFound) {
      id_.clear();
      return kPacedRenewal;
    }
    if (!std::exchange(has_warned_, true))
      warn(fmt::format("the nodes will not read ahead: {}", problem.what()));
    return code == Code::kIo ? kRenewal : kAfterRefusal;
  } catch (const std::exception&) {
    return kAfterRefusal;
  }
  return pace_ ? kPacedRenewal : kRenewal;
}

}  // namespace headrace
