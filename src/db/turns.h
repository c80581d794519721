// A semaphore that serves threads in their order of arrival, so that under load none waits so long
// that it gives up while others pass it.
#pragma once

#include <list>
#include <string>

#include "base/interrupt.h"

namespace headrace::db {

// Thread-safe.
class Turns {
 public:
  explicit Turns(size_t at_once) : free_(at_once) {}

 private:
  friend class Turn;

  struct Waiter {
    std::condition_variable called;
    bool has_turn = false;
  };

  // With `mutex_` held.
  void pass_on();

  std::mutex mutex_;
  size_t free_;
  std::list<Waiter*> waiters_;
};

struct WouldWait : std::exception {};

// While it lives, this thread's transactions throw WouldWait in place of queueing for a turn.
class Impatience {
 public:
  Impatience();
  ~Impatience();
  Impatience(const Impatience&) = delete;
  Impatience& operator=(const Impatience&) = delete;
};

// While it lives, this thread's transactions need no turn. It is for a thread that has one, and
// might otherwise wait for others that wait for it.
class Precedence {
 public:
  Precedence();
  ~Precedence();
  Precedence(const Precedence&) = delete;
  Precedence& operator=(const Precedence&) = delete;
};

class Turn {
 public:
  // Throws kIo, naming `database`, after `kPatience`.
  Turn(Turns& turns, const std::string& database);
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  Turns& turns_;
  bool is_counted_;
};

}  // namespace headrace::db
