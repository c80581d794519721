#include "volume/tables.h"

#include <algorithm>
#include <bit>

#include "base/interrupt.h"
#include "db/joint.h"

namespace headrace::volume {
namespace {

// The transaction began before this process knew of a server that it needs.
struct HasOutgrown : std::exception {};

}  // namespace

std::string RangeRows::named(std::string_view statement) const {
  std::string text;
  text.reserve(statement.size() + (2 * range_.prefix.size()));
  for (size_t mark = 0; (mark = statement.find('@')) != std::string_view::npos;) {
    text.append(statement.substr(0, mark));
    statement.remove_prefix(mark + 1);
    const bool is_home = statement.starts_with('@');
    text.append(is_home ? range_.home_prefix : range_.prefix);
    statement.remove_prefix(is_home ? 1 : 0);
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
  const Range& range = tables_.map().ranges.at(number);
  return {on(range.server), range};
}

RangeRows Scope::home_of(size_t server) const {
  return {on(server), *tables_.map().home_of(server)};
}

db::Transaction& Scope::on(size_t server) const {
  if (server >= (joint_ == nullptr ? 1 : joint_->size())) throw HasOutgrown();
  return joint_ == nullptr ? *transaction_ : joint_->on(server);
}

bool Scope::spans_servers() const {
  return joint_ != nullptr && std::popcount(joint_->joined()) > 1;
}

db::Servers Scope::bound() const { return joint_ == nullptr ? db::only(0) : joint_->bound(); }

Tables::Tables(std::shared_ptr<db::Database> database, int64_t volume, std::string name,
               const std::vector<Id>& firsts)
    : database_(std::move(database)),
      volume_(volume),
      name_(std::move(name)),
      partitions_(std::make_shared<Partitions>(database_, volume, firsts)) {}

const Range& Tables::range_of(Id id) const {
  const PartitionMap& known = map();
  const std::vector<Range>& ranges = (id < known.horizon() ? known : partitions_->current()).ranges;
  const auto after = std::ranges::upper_bound(ranges, id, {}, &Range::first);
  return after == ranges.begin() ? *after : *std::prev(after);
}

std::map<size_t, std::vector<db::Value>> Tables::by_range(std::span<const Id> ids) const {
  std::map<size_t, std::vector<db::Value>> keys;
  for (const Id id : ids) keys[range_of(id).number].emplace_back(id);
  return keys;
}

void Tables::run(Mode mode, const std::set<size_t>& ranges, const Work& work) const {
  const auto in_scope = [&](auto& transaction) {
    Scope scope(*this, transaction, ranges);
    work(scope);
  };
  const auto durability =
      mode == Mode::kDurable ? db::Durability::kDurable : db::Durability::kVisible;
  const bool reads = mode == Mode::kRead || mode == Mode::kReadAll;
  for (;;) {
    try {
      db::Federation* federation = map().federation.get();
      if (federation == nullptr) {
        reads ? database_->read(in_scope) : database_->transact(in_scope, durability);
      } else if (mode == Mode::kReadAll) {
        federation->read_all(in_scope);
      } else {
        reads ? federation->read(in_scope) : federation->transact(in_scope, durability);
      }
      return;
    } catch (const HasOutgrown&) {
      continue;
    }
  }
}

void Tables::transact(const std::set<size_t>& ranges, const Work& work,
                      db::Durability durability) const {
  run(durability == db::Durability::kDurable ? Mode::kDurable : Mode::kVisible, ranges, work);
}

// Rows of different moments may not fit each other. Only what is wrong at one moment is damage.
void Tables::read(const Work& work) const {
  persist([&] {
    bool may_be_torn = false;
    try {
      run(Mode::kRead, {}, [&](Scope& scope) {
        try {
          work(scope);
        } catch (const Error& error) {
          may_be_torn = error.code() == Code::kCorrupt && scope.spans_servers();
          throw;
        }
      });
    } catch (const Error&) {
      if (!may_be_torn) throw;
      read_all(work);
    }
  });
}

void Tables::read_all(const Work& work) const { run(Mode::kReadAll, {}, work); }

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
