// The epochs of one source, under any treatment.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "plan/layout.h"
#include "plan/stages.h"

namespace headrace {

// Lets the plans of one recipe read each source's lengths only once. Thread-safe.
class Censuses {
 public:
  // The result lives as long as this does.
  const Census& get(uint64_t key, const std::function<Census()>& take);

 private:
  std::mutex mutex_;
  std::condition_variable taken_;
  std::map<uint64_t, Census> censuses_;
  std::set<uint64_t> taking_;
};

// Not thread-safe. It keeps references to its arguments.
class Epochs {
 public:
  Epochs(const Run& run, const std::string& name, uint32_t source, const Lengths& lengths,
         Censuses& censuses);

  uint32_t source() const { return source_; }
  const Lengths& lengths() const { return lengths_; }

  std::shared_ptr<const Treatment> treatment_in(const Stage& stage) const;
  bool needs_count(const Treatment& treatment) const {
    return treatment.needs_count(facts_.documents);
  }

  // These throw kInvalid if the treatment keeps no document.
  const EpochSize& size(const Treatment& treatment);
  std::shared_ptr<const Layout> layout(const std::shared_ptr<const Treatment>& treatment,
                                       uint64_t epoch);
  const Census& census(const Treatment& treatment);

 private:
  const Run& run_;
  const std::string& name_;
  const SourceFacts& facts_;
  uint32_t source_;
  uint64_t key_;
  const Lengths& lengths_;
  Censuses& censuses_;
  std::map<uint64_t, EpochSize> sizes_;  // By Treatment::key.
};

}  // namespace headrace
