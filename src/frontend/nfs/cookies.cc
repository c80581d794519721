#include "frontend/nfs/cookies.h"

#include "frontend/nfs/handle.h"

namespace headrace::nfs {
namespace {

using namespace volume;

constexpr size_t kMostRecentBytes = 8 * kMiB;
constexpr size_t kEntryBytes = 96;

constexpr std::array<std::string_view, 2> kSearches{
    "SELECT name FROM @entries WHERE parent = $1 AND name > $2 ORDER BY name LIMIT 4096",
    "SELECT name FROM @inodes WHERE parent = $1 AND name > $2 AND removed_ms > 0 ORDER BY name "
    "LIMIT 4096"};

std::optional<std::string> search(const Tables& tables, size_t range, std::string_view statement,
                                  Id directory, uint64_t cookie) {
  for (std::string after;; check_interrupt()) {
    const db::Rows rows = tables.get([&](Scope& scope) {
      return scope.range(range).query(statement, {directory, db::Bytes{after}});
    });
    if (rows.empty()) return std::nullopt;
    for (const db::Row& row : rows) {
      after = row.text(0);
      if (cookie_of(after) == cookie) return after;
    }
  }
}

}  // namespace

// Some programs take one for a signed offset.
uint64_t cookie_of(std::string_view name) { return (key_of(name) >> 2U) + kFirstCookie; }

void Cookies::remember(const std::string& name) {
  const uint64_t cookie = cookie_of(name);
  const std::lock_guard lock(mutex_);
  if (recent_.insert_or_assign(cookie, name).second) recent_bytes_ += kEntryBytes + name.size();
  if (recent_bytes_ < kMostRecentBytes) return;
  older_ = std::exchange(recent_, {});
  recent_bytes_ = 0;
}

std::string Cookies::name_of(const Tables& tables, Id directory, uint64_t cookie) {
  {
    const std::lock_guard lock(mutex_);
    for (const auto* known : {&recent_, &older_}) {
      if (const auto found = known->find(cookie); found != known->end()) return found->second;
    }
  }
  if (auto name =
          search(tables, tables.range_of(directory).number, kSearches[0], directory, cookie))
    return *name;
  for (const Range& range : tables.ranges()) {
    if (auto name = search(tables, range.number, kSearches[1], directory, cookie)) return *name;
  }
  // Linux would take BAD_COOKIE for the directory's end, and skip the rest without a word.
  throw Refusal(EIO, "a cookie");
}

}  // namespace headrace::nfs
