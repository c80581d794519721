#include "volume/tables.h"

#include <algorithm>

#include "base/interrupt.h"

namespace headrace::volume {

std::string RangeRows::named(std::string_view statement) const {
  std::string text;
  text.reserve(statement.size() + (2 * range_.prefix.size()));
  for (size_t mark = 0; (mark = statement.find('@')) != std::string_view::npos;) {
    text.append(statement.substr(0, mark)).append(range_.prefix);
    statement.remove_prefix(mark + 1);
  }
  return text.append(statement);
}

db::Rows RangeRows::query(std::string_view statement, db::Values values) const {
  return transaction_.query(named(statement), values);
}

uint64_t RangeRows::execute(std::string_view statement, db::Values values) const {
  return transaction_.execute(named(statement), values);
}

void RangeRows::post(std::string_view statement, db::Values values) const {
  transaction_.post(named(statement), values);
}

void RangeRows::post_rows(std::string_view head, size_t width, const std::vector<db::Value>& values,
                          std::string_view tail) const {
  if (!values.empty()) transaction_.post_rows(named(head), width, db::Values(values), named(tail));
}

db::Rows RangeRows::query_in(std::string_view head, db::Values values,
                             const std::vector<db::Value>& keys) const {
  return transaction_.query_in(named(head), values, db::Values(keys));
}

RangeRows Scope::at(Id id) { return range(tables_.range_of(id).number); }

RangeRows Scope::range(size_t number) {
  joined_.insert(number);
  return {transaction_, tables_.ranges().at(number)};
}

Tables::Tables(std::shared_ptr<db::Database> database, int64_t volume, std::string name,
               const std::vector<Id>& firsts)
    : database_(std::move(database)), volume_(volume), name_(std::move(name)) {
  for (size_t number = 0; number < firsts.size(); ++number) {
    ranges_.push_back({number, firsts[number],
                       number + 1 < firsts.size() ? firsts[number + 1] : Id{1} << 62,
                       fmt::format("v{}_{}_", volume, number)});
  }
}

const Range& Tables::range_of(Id id) const {
  const auto after = std::ranges::upper_bound(ranges_, id, {}, &Range::first);
  return after == ranges_.begin() ? *after : *std::prev(after);
}

std::map<size_t, std::vector<db::Value>> Tables::by_range(std::span<const Id> ids) const {
  std::map<size_t, std::vector<db::Value>> keys;
  for (const Id id : ids) keys[range_of(id).number].emplace_back(id);
  return keys;
}

void Tables::transact(const std::set<size_t>& ranges, const Work& work,
                      db::Durability durability) const {
  database_->transact(
      [&](db::Transaction& transaction) {
        Scope scope(*this, transaction, ranges);
        work(scope);
      },
      durability);
}

void Tables::read(const Work& work) const {
  persist([&] {
    database_->read([&](db::Transaction& transaction) {
      Scope scope(*this, transaction);
      work(scope);
    });
  });
}

bool may_pass(const Error& error) { return error.code() == Code::kIo && error.errno_value() == 0; }

void persist(const std::function<void()>& attempt) {
  const auto start = Clock::now();
  for (Duration pause = std::chrono::milliseconds(5);; pause *= 2) {
    try {
      attempt();
      return;
    } catch (const Error& error) {
      if (!may_pass(error) || since(start) > kPatience) throw;
    }
    pause = std::min<Duration>(pause, std::chrono::milliseconds(500));
    sleep_interruptibly(pause);
  }
}

}  // namespace headrace::volume
