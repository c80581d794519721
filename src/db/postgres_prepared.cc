#include "db/postgres_prepared.h"

#include <algorithm>

#include "base/error.h"
#include "base/process.h"

namespace headrace::db {
namespace {

constexpr uint64_t kMostKept = 256;
constexpr size_t kLongestStatement = 2048;
// A plan suits the sizes that its tables had, and the server notices growth only by the minute.
constexpr Duration kLeastPlanLife = std::chrono::seconds(1);
// Planning costs several runs, so a connection that is little used keeps its plans for longer.
constexpr Duration kMostPlanLife = std::chrono::seconds(10);
constexpr uint64_t kUsesWorthPlanning = 1000;

// The best way to a page of rows, or to those of a list, depends on the values, such as how large
// that directory is.
bool has_one_good_plan(std::string_view statement) {
  constexpr std::array kVerbs = {"SELECT ", "INSERT ", "UPDATE ", "DELETE "};
  constexpr size_t kNone = std::string_view::npos;
  const size_t list = statement.find(" IN ($");
  return std::ranges::any_of(kVerbs,
                             [&](const char* verb) { return statement.starts_with(verb); }) &&
         statement.find(" LIMIT ") == kNone &&
         (list == kNone || statement.find(',', list) > statement.find(')', list));
}

// Each order of shared and exclusive locks is a text of its own.
bool is_one_off(std::string_view statement) {
  return statement.size() > kLongestStatement || (statement.starts_with("SELECT pg_advisory") &&
                                                  statement.find("$4") != std::string_view::npos);
}

}  // namespace

PreparedStatements::Name PreparedStatements::name_for(std::string_view statement,
                                                      std::string_view types) {
  if (is_one_off(statement) || !has_one_good_plan(statement)) return {};
  ++uses_;
  std::string key = std::string(statement).append(1, '\0').append(types);
  if (const auto known = names_.find(key); known != names_.end()) return {known->second.c_str()};
  if (made_ - made_when_cleared_ == kMostKept) return {};
  if (prefix_.empty()) prefix_ = random_id();
  unsettled_.push_back(
      names_.emplace(std::move(key), fmt::format("{}-{}", prefix_, ++made_)).first);
  return {unsettled_.back()->second.c_str(), true};
}

void PreparedStatements::settle(bool has_succeeded) {
  for (const auto one : std::exchange(unsettled_, {})) {
    if (!has_succeeded) names_.erase(one);
  }
}

const char* PreparedStatements::upkeep() {
  const bool is_full = made_ - made_when_cleared_ == kMostKept;
  const Duration life = is_full || uses_ >= kUsesWorthPlanning ? kLeastPlanLife : kMostPlanLife;
  if (made_ == made_when_cleared_ || since(planned_at_) < life) return nullptr;
  planned_at_ = Clock::now();
  uses_ = 0;
  if (!is_full) return "DISCARD PLANS";
  made_when_cleared_ = made_;
  unsettled_.clear();
  names_.clear();
  return "DEALLOCATE ALL";
}

}  // namespace headrace::db
