// The values that were used last, within a total weight. The very last stays whatever it weighs.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "base/integers.h"

namespace headrace::media_index {

// Thread-safe.
template <typename Value>
class Recent {
 public:
  explicit Recent(uint64_t most_weight) : most_weight_(most_weight) {}

  std::shared_ptr<const Value> find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    items_.splice(items_.begin(), items_, found->second);
    return found->second->value;
  }

  void keep(const std::string& key, std::shared_ptr<const Value> value, uint64_t weight) {
    const std::lock_guard lock(mutex_);
    remove(key);
    items_.push_front({key, std::move(value), weight});
    by_key_.emplace(items_.front().key, items_.begin());
    weight_ += weight;
    while (weight_ > most_weight_ && items_.size() > 1) remove(items_.back().key);
  }

  void drop(const std::string& key) {
    const std::lock_guard lock(mutex_);
    remove(key);
  }

 private:
  struct Item {
    std::string key;
    std::shared_ptr<const Value> value;
    uint64_t weight = 0;
  };

  void remove(std::string_view key) {
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return;
    const auto item = found->second;
    weight_ -= item->weight;
    by_key_.erase(found);
    items_.erase(item);
  }

  uint64_t most_weight_;
  std::mutex mutex_;
  std::list<Item> items_;  // The latest first.
  std::unordered_map<std::string_view, typename std::list<Item>::iterator> by_key_;
  uint64_t weight_ = 0;
};

}  // namespace headrace::media_index
