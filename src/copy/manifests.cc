#include "copy/manifests.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr size_t kMostRemembered = 10'000;

}  // namespace

Manifests::Manifests(const Routes& routes) : root_(routes.root) {
  for (const Route& route : routes.routes) {
    if (is_manifest(route.destination.key)) named_.insert(route.destination.key);
  }
}

void Manifests::hold(Route manifest) {
  const std::lock_guard lock(mutex_);
  held_[std::ranges::count(manifest.destination.key, '/')].push_back(std::move(manifest));
}

std::vector<std::vector<Route>> Manifests::release() {
  const std::lock_guard lock(mutex_);
  std::vector<std::vector<Route>> groups;
  for (auto& level : std::exchange(held_, {})) groups.push_back(std::move(level.second));
  return groups;
}

void Manifests::note_failure(const std::string& key) {
  const std::lock_guard lock(mutex_);
  failed_.insert(key);
}

bool Manifests::is_blocked(const Place& manifest) const {
  const std::lock_guard lock(mutex_);
  const std::string inside = joined(manifest.parent(), "").key;
  const auto next = failed_.lower_bound(inside);
  if (next != failed_.end() && next->starts_with(inside)) return true;
  for (size_t end = inside.find('/'); end != std::string::npos; end = inside.find('/', end + 1)) {
    if (failed_.contains(inside.substr(0, end))) return true;
  }
  return false;
}

void Manifests::before_replacing(const Route& top, const Place& file) {
  for (Place at = file; at.key.size() > root_.key.size();) {
    at = at.parent();
    withdraw(top, at);
  }
}

// Two threads may both do this for one folder, but neither goes on before it is done.
void Manifests::withdraw(const Route& top, const Place& folder) {
  std::unique_lock lock(withdrawing_);
  if (withdrawn_.contains(folder.key)) return;
  lock.unlock();
  const Place manifest = joined(folder, "manifest.json");
  bool is_coming = named_.contains(manifest.key);
  if (!is_coming && is_at_or_below(folder.key, top.destination.key)) {
    const auto source = joined(top.source, name_below(top.destination, manifest.key)).stat();
    is_coming = source && !source->is_folder;
  }
  if (is_coming) manifest.remove();
  lock.lock();
  if (withdrawn_.size() == kMostRemembered) withdrawn_.clear();
  withdrawn_.insert(folder.key);
}

}  // namespace headrace
