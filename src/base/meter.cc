#include "base/meter.h"

namespace headrace {

const Meter::Scope*& Meter::Scope::current() {
  thread_local const Scope* scope = nullptr;
  return scope;
}

void Meter::note(Event event, uint64_t count) {
  if (const Scope* scope = Scope::current()) scope->meter_.add(event, count);
}

Meter::Fetch::Fetch() {
  if (scope_ == nullptr) return;
  Meter& meter = scope_->meter_;
  const std::lock_guard lock(meter.mutex_);
  if (!meter.fetch_us_) meter.fetch_us_ = std::make_unique<Histogram>();
  if (scope_->file_.running++ == 0) scope_->file_.quiet_since = start_;
}

Meter::Fetch::~Fetch() {
  if (scope_ == nullptr) return;
  const Duration time = elapsed();
  File& file = scope_->file_;
  const std::lock_guard lock(scope_->meter_.mutex_);
  scope_->meter_.fetch_us_->add(time.count());
  ++file.fetches;
  file.time += time;
  --file.running;
  file.quiet_since = start_ + time;
}

Meter::File& Meter::file(const std::string& key) {
  const std::lock_guard lock(mutex_);
  return files_[key];
}

Meter::Reading Meter::read(size_t most_files) const {
  Reading reading;
  std::ranges::copy(events_, reading.events.begin());
  const std::lock_guard lock(mutex_);
  if (fetch_us_) reading.fetch_us = *fetch_us_;
  auto& slowest = reading.slowest_files;
  for (const auto& [key, file] : files_) {
    if (file.running > 0 && since(file.quiet_since) > reading.stuck_for) {
      reading.stuck_file = key;
      reading.stuck_for = since(file.quiet_since);
    }
    const auto place = std::ranges::find_if(
        slowest, [time = file.time](const auto& other) { return other.second.time < time; });
    if (file.fetches == 0 || (place == slowest.end() && slowest.size() == most_files)) continue;
    slowest.emplace(place, key, file);
    if (slowest.size() > most_files) slowest.pop_back();
  }
  return reading;
}

}  // namespace headrace
