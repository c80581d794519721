#include "db/turns.h"

#include "db/connection.h"

namespace headrace::db {
namespace {

thread_local unsigned impatience = 0;
thread_local unsigned precedence = 0;

}  // namespace

Impatience::Impatience() { ++impatience; }

Impatience::~Impatience() { --impatience; }

Precedence::Precedence() { ++precedence; }

Precedence::~Precedence() { --precedence; }

void Turns::pass_on() {
  if (waiters_.empty()) {
    ++free_;
    return;
  }
  waiters_.front()->has_turn = true;
  waiters_.front()->called.notify_one();
  waiters_.pop_front();
}

Turn::Turn(Turns& turns, const std::string& database)
    : turns_(turns), is_counted_(precedence == 0) {
  if (!is_counted_) return;
  std::unique_lock lock(turns.mutex_);
  if (turns.free_ > 0) {
    --turns.free_;
    return;
  }
  if (impatience > 0) throw WouldWait();
  Turns::Waiter waiter;
  turns.waiters_.push_back(&waiter);
  const auto start = Clock::now();
  try {
    wait_interruptibly(waiter.called, lock,
                       [&] { return waiter.has_turn || since(start) > kPatience; });
    if (!waiter.has_turn) {
      throw Error(Code::kIo, "{}: earlier transactions have kept it busy for {} s", database,
                  seconds_of(kPatience));
    }
  } catch (...) {
    if (!lock) lock.lock();
    turns.waiters_.remove(&waiter);
    if (waiter.has_turn) turns.pass_on();
    throw;
  }
}

Turn::~Turn() {
  if (!is_counted_) return;
  const std::lock_guard lock(turns_.mutex_);
  turns_.pass_on();
}

}  // namespace headrace::db
