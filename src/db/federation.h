// Transactions over several PostgreSQL servers. docs/partitions.md has the protocol and its
// formats.
//
// Of the servers that a transaction changes or locks, the one with the lowest number decides. The
// others prepare; it commits, with a row that says so; and they follow. Whoever comes to a server
// first waits for what is prepared there, so nobody sees a decided transaction as not yet done.
// Whoever has to wait for long settles it by that row, so no coordinator has to stay alive.
#pragma once

#include <map>
#include <mutex>

#include "base/interrupt.h"
#include "db/database.h"

namespace headrace::db {

class Joint;

// A bit for each server's number.
using Servers = uint64_t;
inline constexpr size_t kMostServers = 64;
constexpr Servers only(size_t server) { return Servers{1} << server; }

// Thread-safe. Failures are as for a Database.
class Federation {
 public:
  using Work = std::function<void(Joint&)>;

  // `name` is of a-z and 0-9, starts with a letter, and is no other federation's. All processes
  // must give the servers the same numbers, though some may not know the last ones yet.
  Federation(std::string name, std::vector<std::shared_ptr<Database>> servers);

  // Makes the table that each server needs, if it is absent; and drops it.
  static void furnish(Transaction& transaction, const std::string& name);
  static void vacate(Transaction& transaction, const std::string& name);

  size_t size() const { return servers_.size(); }

  // Atomic. It is durable if it changes or locks several servers.
  void transact(const Work& work, Durability durability);
  // It sees each server at one moment, with all that was decided before it came there.
  void read(const Work& work);
  // It sees all of them at one moment. Commits wait while it begins.
  void read_all(const Work& work);

  // Settles all that is prepared, and forgets the decisions that nothing waits for.
  // It forgets none unless it still `knows_all_servers` once it has read them.
  void tidy(const std::function<bool()>& knows_all_servers = {});
  // How many transactions are prepared there now.
  size_t count_prepared(size_t server);

 private:
  friend class Joint;

  void run(Access access, const Work& work);
  // Commits that decide on this server share it, and `read_all` takes it.
  Lock gate_of(size_t server, bool is_shared) const;
  // The start of the names of what is prepared there.
  std::string prefix_of(size_t server) const;
  std::string name_of(size_t server, size_t decider, int64_t id) const;
  std::string decisions() const { return name_ + "_decisions"; }

  struct Prepared {
    size_t decider = 0;
    int64_t id = 0;
  };
  std::vector<Prepared> prepared_on(size_t server);
  bool decide(const Prepared& prepared);
  void recover(size_t server);

  std::string name_;
  std::vector<std::shared_ptr<Database>> servers_;

  std::mutex mutex_;
  // The ids that all have followed, by their servers. A standby may not have that yet, so their
  // rows go with the next decision of the same servers, whose PREPARE it confirms.
  std::map<Servers, std::vector<int64_t>> finished_;
  int64_t clock_ms_ = 0;
  Clock::time_point clock_read_at_;
};

}  // namespace headrace::db
