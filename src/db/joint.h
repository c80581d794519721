// One transaction of a Federation. A server joins it with the first statement that goes there.
#pragma once

#include <exception>
#include <map>
#include <optional>

#include "db/federation.h"

namespace headrace::db {

// Statements take effect in the order in which they are given, whatever their servers, so an order
// of locks that is safe on one server is safe on several. One that writes sees all that has been
// decided each time that it turns to a server. Dropping it rolls it back.
class Joint {
 public:
  Joint(Federation& federation, Access access);
  ~Joint();
  Joint(const Joint&) = delete;
  Joint& operator=(const Joint&) = delete;

  size_t size() const { return federation_.size(); }
  // Its `now_ms` is by the clock of server 0, which is asked now and then.
  Transaction& on(size_t server);

  Servers joined() const;
  // Those that it has changed or locked. A lock must outlast a crash as a change does.
  Servers bound() const { return bound_; }

 private:
  friend class Federation;
  class Member;

  // Takes a connection, and sends nothing.
  Branch& reserve(size_t server);
  // Runs a step on the server's branch. One that fails ends the whole transaction.
  template <typename Step>
  auto guarded(size_t server, const Step& step);
  template <typename Step>
  auto turn_to(size_t server, bool binds, const Step& step);
  int64_t now_ms();

  void commit();
  void commit_in_two_phases(size_t decider);
  void settle_all(size_t decider, int64_t id, Servers prepared, bool commits);

  std::optional<size_t> blocked_on() const { return blocked_on_; }
  bool has_met_conflict() const { return has_met_conflict_; }

  struct Joined {
    std::unique_ptr<Branch> branch;
    Clock::time_point used_at = Clock::now();
  };

  Federation& federation_;
  Access access_;
  std::map<size_t, std::unique_ptr<Member>> members_;
  std::map<size_t, Joined> joined_;
  std::optional<size_t> last_;
  Servers bound_ = 0;
  std::exception_ptr failure_;
  std::optional<size_t> blocked_on_;
  bool has_met_conflict_ = false;
};

}  // namespace headrace::db
