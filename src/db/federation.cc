#include "db/federation.h"

#include <charconv>
#include <optional>

#include "base/random.h"
#include "base/text.h"
#include "db/connection.h"
#include "db/joint.h"
#include "db/turns.h"

namespace headrace::db {
namespace {

constexpr unsigned kMostAttempts = 8;
constexpr size_t kMostForgotten = 100'000;

}  // namespace

Federation::Federation(std::string name, std::vector<std::shared_ptr<Database>> servers)
    : name_(std::move(name)), servers_(std::move(servers)) {}

void Federation::furnish(Transaction& transaction, const std::string& name) {
  transaction.execute(fmt::format(
      "CREATE TABLE IF NOT EXISTS {}_decisions (id BIGINT PRIMARY KEY, commits BIGINT NOT NULL)",
      name));
}

void Federation::vacate(Transaction& transaction, const std::string& name) {
  transaction.execute(fmt::format("DROP TABLE IF EXISTS {}_decisions", name));
}

Lock Federation::gate_of(size_t server, bool is_shared) const {
  return {static_cast<int64_t>(derive(server, name_) >> 1U), is_shared};
}

std::string Federation::prefix_of(size_t server) const {
  return fmt::format("headrace1:{}:{}:", name_, server);
}

std::string Federation::name_of(size_t server, size_t decider, int64_t id) const {
  return fmt::format("{}{}:{}", prefix_of(server), decider, id);
}

void Federation::run(Access access, const Work& work) {
  const auto start = Clock::now();
  for (unsigned attempts = 1;; ++attempts) {
    std::optional<Joint> joint(std::in_place, *this, access);
    try {
      work(*joint);
      joint->commit();
      return;
    } catch (...) {
      const std::optional<size_t> blocked = joint->blocked_on();
      const bool has_met_conflict = joint->has_met_conflict();
      joint.reset();
      if (blocked) recover(*blocked);
      if (blocked ? since(start) > kPatience : !has_met_conflict || attempts >= kMostAttempts)
        throw;
    }
    sleep_interruptibly(std::chrono::milliseconds(1U << std::min(attempts, kMostAttempts)));
  }
}

void Federation::transact(const Work& work, Durability durability) {
  run(durability == Durability::kDurable ? Access::kWrite : Access::kWriteUnsynced, work);
}

void Federation::read(const Work& work) { run(Access::kRead, work); }

// While the gates are shut nothing is decided, and coming to a server waits for all that was.
void Federation::read_all(const Work& work) {
  run(Access::kRead, [&](Joint& joint) {
    joint.reserve(0);
    std::vector<std::unique_ptr<Branch>> gates;
    for (size_t server = 0; server < size(); ++server) {
      const Precedence beside_the_reader;
      const Lock gate = gate_of(server, false);
      gates.push_back(servers_[server]->begin(Access::kWrite));
      gates.back()->lock({&gate, 1});
      gates.back()->send();
    }
    for (size_t server = 0; server < size(); ++server) joint.on(server).query("SELECT 1");
    // It fails if a gate has not stayed shut.
    for (const auto& gate : gates) gate->commit();
    gates.clear();
    work(joint);
  });
}

std::vector<Federation::Prepared> Federation::prepared_on(size_t server) {
  const std::string prefix = prefix_of(server);
  Rows rows;
  servers_[server]->read([&](Transaction& transaction) {
    rows = transaction.query("SELECT gid FROM pg_prepared_xact() WHERE starts_with(gid, $1)",
                             {prefix});
  });
  std::vector<Prepared> all;
  for (const Row& row : rows) {
    const std::string& name = row.text(0);
    const char* end = name.data() + name.size();
    Prepared& one = all.emplace_back();
    std::from_chars(name.data() + prefix.size(), end, one.decider);
    std::from_chars(name.data() + name.rfind(':') + 1, end, one.id);
    if (one.decider >= server || name != name_of(server, one.decider, one.id)) {
      throw Error(Code::kCorrupt, "{}: the prepared transaction {} is not one of Headrace's",
                  servers_[server]->name(), quote(name));
    }
  }
  return all;
}

size_t Federation::count_prepared(size_t server) { return prepared_on(server).size(); }

// The decider's row was written before anything was prepared, so this waits for its transaction to
// end. It writes in either case, so that what it returns has also reached any standby.
bool Federation::decide(const Prepared& prepared) {
  bool commits = false;
  servers_[prepared.decider]->transact([&](Transaction& transaction) {
    commits = transaction
                  .query(fmt::format("INSERT INTO {0} VALUES ($1, 0) ON CONFLICT (id) DO UPDATE "
                                     "SET commits = {0}.commits RETURNING commits",
                                     decisions()),
                         {prepared.id})
                  .at(0)
                  .integer(0) != 0;
  });
  return commits;
}

void Federation::recover(size_t server) {
  for (const Prepared& one : prepared_on(server))
    servers_[server]->settle(name_of(server, one.decider, one.id), decide(one));
}

// All the branches of a row that can be seen were prepared, or never will commit. So once each
// server has been recovered since, nothing needs it.
void Federation::tidy(const std::function<bool()>& knows_all_servers) {
  std::vector<std::vector<Value>> decided(size());
  for (size_t server = 0; server < size(); ++server) {
    servers_[server]->read([&](Transaction& transaction) {
      decided[server].clear();
      for (const Row& row : transaction.query(
               fmt::format("SELECT id FROM {} LIMIT $1", decisions()), {kMostForgotten})) {
        decided[server].emplace_back(row.integer(0));
      }
    });
  }
  if (knows_all_servers && !knows_all_servers()) decided.assign(size(), {});
  for (size_t server = 1; server < size(); ++server) {
    recover(server);
    // A write that a standby confirms: no failover can now bring a settled branch back.
    servers_[server]->transact([&](Transaction& transaction) {
      transaction.post(fmt::format("INSERT INTO {} VALUES (-1, 0)", decisions()));
      transaction.post(fmt::format("DELETE FROM {} WHERE id = -1", decisions()));
    });
  }
  for (size_t server = 0; server < size(); ++server) {
    servers_[server]->transact([&](Transaction& transaction) {
      transaction.query_in(fmt::format("DELETE FROM {} WHERE id", decisions()), {},
                           Values(decided[server]));
    });
  }
}

}  // namespace headrace::db
