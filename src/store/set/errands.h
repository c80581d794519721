// Tasks on members' threads that a caller waits for, and may give up. So a task owns all it uses.
#pragma once

#include <deque>
#include <exception>

#include "base/error.h"
#include "store/set/member.h"

namespace headrace {

// Belongs to one thread. Dropping it interrupts the tasks that have not ended, and does not wait.
class Errands {
 public:
  enum class Kind : std::uint8_t { kRead, kWrite };

  explicit Errands(Kind kind);
  ~Errands();
  Errands(const Errands&) = delete;
  Errands& operator=(const Errands&) = delete;

  // Returns its number, from 0 on. If it moves `bytes`, it counts in the member's standing.
  size_t start(SetMember& member, std::optional<uint64_t> bytes, std::function<void()> task);

  // Until one has ended since the last call, or the deadline.
  void wait(std::optional<Clock::time_point> deadline);

  // These three are as of the last `wait`.
  bool has_ended(size_t number) const { return seen_[number].has_ended; }
  const std::optional<Error>& failure(size_t number) const { return seen_[number].failure; }
  bool have_all_ended() const;

  // For being slow. Its member is avoided until it returns, and for a while at least.
  void give_up(size_t number);

 private:
  struct Outcome {
    bool has_ended = false;
    std::optional<Error> failure;
  };
  struct Shared;

  Kind kind_;
  std::shared_ptr<Shared> shared_;
  std::vector<Outcome> seen_;
  size_t seen_ends_ = 0;
};

// Calls `task` with each number, on the threads of that one's member. Returns each one's failure.
// Those that take over `limit` fail, as do all the rest once `enough` have succeeded.
std::vector<std::optional<Error>> ask_all(std::span<SetMember* const> members, Duration limit,
                                          const std::function<void(size_t)>& task,
                                          size_t enough = kNever);

}  // namespace headrace
