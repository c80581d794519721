#include "base/meter.h"

namespace headrace {

const Meter::Scope*& Meter::Scope::current() {
  thread_local const Scope* scope = nullptr;
  return scope;
}

void Meter::note(Event event, uint64_t count) {
  if (const Scope* scope = Scope::current()) scope->meter_.add(event, count);
}

void Meter::note_fetch(Duration time) {
  const Scope* const scope = Scope::current();
  if (scope == nullptr) return;
  Meter& meter = scope->meter_;
  const std::lock_guard lock(meter.mutex_);
  if (!meter.fetch_us_) meter.fetch_us_ = std::make_unique<Histogram>();
  meter.fetch_us_->add(time.count());
  ++scope->file_.fetches;
  scope->file_.time += time;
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
    const auto place = std::ranges::find_if(
        slowest, [time = file.time](const auto& other) { return other.second.time < time; });
    if (file.fetches == 0 || (place == slowest.end() && slowest.size() == most_files)) continue;
    slowest.emplace(place, key, file);
    if (slowest.size() > most_files) slowest.pop_back();
  }
  return reading;
}

}  // namespace headrace
