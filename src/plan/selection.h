// Which of a source's documents an epoch holds, and how many times.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace headrace {

inline constexpr uint64_t kLargestListBytes = 64 * kMiB;
inline constexpr uint32_t kHeaviestLongWeight = 64;

// Immutable, and cheap to copy.
class DocumentList {
 public:
  // In any order. They may overlap.
  explicit DocumentList(std::vector<Interval> runs);

  // Numbers, and ranges such as 10-19, between spaces, commas or line ends. Throws kInvalid.
  static DocumentList parse(std::string_view text, const std::string& origin);

  // Sorted, and apart.
  const std::vector<Interval>& runs() const { return *runs_; }
  uint64_t size() const { return size_; }
  uint64_t key() const { return key_; }
  bool contains(uint64_t document) const;

  bool operator==(const DocumentList& other) const {
    return runs_ == other.runs_ || *runs_ == *other.runs_;
  }

 private:
  std::shared_ptr<const std::vector<Interval>> runs_;
  uint64_t size_ = 0;
  uint64_t key_ = 0;
};

// Sorted, and joined where they touch or overlap.
std::vector<Interval> joined(std::vector<Interval> intervals);

struct Filter {
  uint64_t min_length = 0;
  uint64_t max_length = kNever;
  std::optional<DocumentList> include;
  std::optional<DocumentList> exclude;

  bool is_by_length() const { return min_length > 0 || max_length != kNever; }
  bool keeps(uint64_t document, uint64_t length) const;

  bool operator==(const Filter&) const = default;
};

struct Selection {
  static constexpr uint32_t kOnce = 256;

  Filter filter;
  // An epoch holds a document of at least `long_from` tokens `long_weight / kOnce` times.
  uint64_t long_from = kNever;
  uint32_t long_weight = kOnce;

  bool needs_lengths() const { return filter.is_by_length() || long_weight > kOnce; }
  // Whether rows must be counted, for a source of `documents`. A few exclusions only leave gaps.
  bool needs_count(uint64_t documents) const;
  // 0 if it selects everything once.
  uint64_t key() const;

  bool operator==(const Selection&) const = default;
};

}  // namespace headrace
