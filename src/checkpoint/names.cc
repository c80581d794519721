#include "checkpoint/names.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/process.h"
#include "base/text.h"

namespace headrace::checkpoint {
namespace {

constexpr size_t kRunDigits = 16;
constexpr size_t kLongestGroup = 32;

}  // namespace

std::string Attempt::name() const { return fmt::format("step-{:08}-{}-{}", step, run, number); }

std::optional<Attempt> Attempt::named(std::string_view name) {
  const size_t last = name.rfind('-');
  if (last == std::string_view::npos || last < kRunDigits) return std::nullopt;
  const auto step = number_in(name.substr(0, last - kRunDigits), "step-", "-");
  const auto number = number_in(name.substr(last), "-", "");
  if (!step || !number) return std::nullopt;
  Attempt attempt{*step, std::string(name.substr(last - kRunDigits, kRunDigits)), *number};
  if (attempt.run.find_first_not_of("0123456789abcdef") != std::string::npos ||
      attempt.name() != name) {
    return std::nullopt;
  }
  return attempt;
}

std::string new_run() { return random_id().substr(0, kRunDigits); }

bool is_group(std::string_view group) {
  return !group.empty() && group.size() <= kLongestGroup &&
         std::ranges::all_of(group, [](char c) { return (c >= 'a' && c <= 'z') || c == '_'; });
}

std::string group_of(std::string_view key) {
  // Keys with digits tend to come by the hundred.
  std::string group = lower_case(key);
  if (!is_group(group)) group = "state";
  return group;
}

std::string shard_name(std::string_view group, uint32_t rank) {
  return fmt::format("{}-{:05}.safetensors", group, rank);
}

std::string own_name(uint32_t rank) { return fmt::format("rank-{:05}.json", rank); }

std::string receipt_name(uint32_t rank) { return fmt::format("rank-{:05}.receipt", rank); }

std::optional<uint64_t> number_in(std::string_view name, std::string_view prefix,
                                  std::string_view suffix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  uint64_t number = 0;
  const auto [end, problem] = std::from_chars(name.begin() + prefix.size(), name.end(), number);
  if (problem != std::errc() || std::string_view(end, name.end()) != suffix) return std::nullopt;
  return number;
}

}  // namespace headrace::checkpoint
