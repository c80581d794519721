#include "db/attempt.h"

#include <bit>
#include <cmath>

namespace headrace::db {
namespace {

// Rows, keys or locks in one statement to PostgreSQL.
constexpr size_t kMostAtOnce = 512;

// "$3, $4, $5"
void add_parameters(std::string& statement, size_t before, size_t count) {
  for (size_t i = 1; i <= count; ++i)
    fmt::format_to(std::back_inserter(statement), "{}${}", i == 1 ? "" : ", ", before + i);
}

// UTF-8 as PostgreSQL takes it: no NUL, overlong form or surrogate.
bool is_storable(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<uint8_t>(text[at++]);
    if (lead == 0) return false;
    if (lead < 0x80) continue;
    const int following = std::countl_one(lead) - 1;
    if (following < 1 || following > 3) return false;
    uint32_t point = lead & (0x3FU >> following);
    for (int i = 0; i < following; ++i, ++at) {
      if (at == text.size() || (text[at] & 0xC0) != 0x80) return false;
      point = (point << 6) | (text[at] & 0x3F);
    }
    const uint32_t least = following == 1 ? 0x80 : 2U << (5 * following);
    if (point < least || point > 0x10FFFF || (point >= 0xD800 && point <= 0xDFFF)) return false;
  }
  return true;
}

// Refuses what the two back ends would not store alike.
void check_values(const std::string& database, Values values) {
  for (const Value& value : values) {
    const auto* text = std::get_if<std::string_view>(&value.held());
    if (text != nullptr && !is_storable(*text)) {
      throw Error(Code::kInvalid, "{}: cannot store text that has a NUL or is not UTF-8", database);
    }
    const auto* number = std::get_if<double>(&value.held());
    if (number != nullptr && std::isnan(*number)) {
      throw Error(Code::kInvalid, "{}: cannot store NaN", database);
    }
  }
}

}  // namespace

template <typename Step>
std::invoke_result_t<Step> Attempt::guarded(const Step& step) {
  if (failure_) std::rethrow_exception(failure_);
  try {
    return step();
  } catch (const Conflict&) {
    has_met_conflict_ = true;
    failure_ = std::current_exception();
    throw;
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
}

Outcome Attempt::outcome_of(std::string_view statement, Values values) {
  return guarded([&] {
    check_values(database_, values);
    return connection_.run(statement, values);
  });
}

Rows Attempt::query(std::string_view statement, Values values) {
  return outcome_of(statement, values).rows;
}

uint64_t Attempt::execute(std::string_view statement, Values values) {
  return outcome_of(statement, values).changed_rows;
}

void Attempt::post(std::string_view statement, Values values) {
  guarded([&] {
    check_values(database_, values);
    connection_.post(statement, values);
  });
}

void Attempt::post_rows(std::string_view head, size_t width, Values values, std::string_view tail) {
  const size_t most = width * (is_sqlite_ ? 1 : kMostAtOnce);
  std::string statement;
  for (size_t at = 0; at < values.size(); at += most) {
    const size_t count = std::min(most, values.size() - at);
    if (at == 0 || count < most) {
      statement = head;
      for (size_t before = 0; before < count; before += width) {
        statement += before == 0 ? " (" : ", (";
        add_parameters(statement, before, width);
        statement += ')';
      }
      statement += tail;
    }
    post(statement, Values(values.subspan(at, count)));
  }
}

Rows Attempt::query_in(std::string_view head, Values values, Values keys) {
  const size_t most = is_sqlite_ ? 1 : kMostAtOnce;
  Rows rows;
  std::string statement;
  std::vector<Value> all;
  for (size_t at = 0; at < keys.size(); at += most) {
    const auto some = keys.subspan(at, std::min(most, keys.size() - at));
    if (at == 0 || some.size() < most) {
      statement = fmt::format("{} IN (", head);
      add_parameters(statement, values.size(), some.size());
      statement += ')';
    }
    all.assign(values.begin(), values.end());
    all.insert(all.end(), some.begin(), some.end());
    std::ranges::move(query(statement, Values(all)), std::back_inserter(rows));
  }
  return rows;
}

void Attempt::lock(std::span<const Lock> locks) {
  if (is_sqlite_) return;
  for (size_t at = 0; at < locks.size(); at += kMostAtOnce) {
    std::string statement;
    std::vector<Value> keys;
    for (const Lock& one : locks.subspan(at, std::min(kMostAtOnce, locks.size() - at))) {
      keys.emplace_back(one.key);
      statement +=
          fmt::format("{} pg_advisory_xact_lock{}(${})", statement.empty() ? "SELECT" : ",",
                      one.is_shared ? "_shared" : "", keys.size());
    }
    post(statement, Values(keys));
  }
}

bool Attempt::try_lock(Lock lock) {
  return is_sqlite_ || query(lock.is_shared ? "SELECT pg_try_advisory_xact_lock_shared($1)"
                                            : "SELECT pg_try_advisory_xact_lock($1)",
                             {lock.key})
                               .at(0)
                               .integer(0) != 0;
}

int64_t Attempt::now_ms() {
  return guarded([&] { return connection_.now_ms(); });
}

void Attempt::send() {
  guarded([&] { two_phase().send(); });
}

void Attempt::await_prepared(std::string_view prefix) {
  guarded([&] { two_phase().await_prepared(prefix); });
}

void Attempt::commit() {
  guarded([&] { connection_.commit(); });
}

void Attempt::prepare(const std::string& name) {
  guarded([&] { two_phase().prepare(name); });
}

}  // namespace headrace::db
