// An intent that lasts as long as this object. A thread sends it, renews its lease and ends it, so
// the caller never waits for the cluster. Trouble is one warning.
#pragma once

#include <memory>

#include "base/ticker.h"
#include "intent/intent.h"

namespace headrace {

class KeptIntent {
 public:
  // `pace`, if given, is asked on the thread for each renewal.
  KeptIntent(std::shared_ptr<IntentSink> sink, Intent intent, std::function<RunPace()> pace = {});
  // Waits for the cluster for two seconds at most.
  ~KeptIntent();
  KeptIntent(const KeptIntent&) = delete;
  KeptIntent& operator=(const KeptIntent&) = delete;

 private:
  Duration keep();

  std::shared_ptr<IntentSink> sink_;
  Intent intent_;
  std::function<RunPace()> pace_;
  std::string id_;  // Empty while the cluster does not have it.
  bool has_warned_ = false;
  std::atomic<bool> is_ending_{false};
  std::timed_mutex sending_;
  std::optional<Ticker> ticker_;
};

}  // namespace headrace
