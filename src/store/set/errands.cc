#include "store/set/errands.h"

#include <algorithm>

#include "base/exit_gate.h"
#include "base/settings.h"

namespace headrace {

struct Errands::Shared {
  struct Slot {
    Standing* standing = nullptr;
    std::atomic<bool> is_wanted{true};
    Outcome outcome;
    std::shared_ptr<void> stuck;
  };

  static std::optional<Error> run(const Slot& slot, const std::function<void()>& task) {
    try {
      const ExitGate gate;
      const Interruptible while_wanted([&slot, outer = current_interrupt()] {
        if (!slot.is_wanted) throw Error(Code::kCancelled, "it is no longer wanted");
        if (outer != nullptr) (*outer)();
      });
      check_interrupt();
      task();
      return std::nullopt;
    } catch (const Error& error) {
      return error;
    } catch (const std::exception& error) {
      return Error(Code::kIo, "{}", error.what());
    }
  }

  std::mutex mutex;
  std::condition_variable ended;
  std::deque<Slot> slots;
  size_t ends = 0;
};

Errands::Errands(Kind kind) : kind_(kind), shared_(std::make_shared<Shared>()) {}

Errands::~Errands() {
  for (Shared::Slot& slot : shared_->slots) slot.is_wanted = false;
}

size_t Errands::start(SetMember& member, std::optional<uint64_t> bytes,
                      std::function<void()> task) {
  Shared::Slot& slot = shared_->slots.emplace_back();
  slot.standing = kind_ == Kind::kRead ? &member.reading : &member.writing;
  seen_.emplace_back();
  auto errand = [shared = shared_, &slot, bytes, task = std::move(task),
                 start = Clock::now()]() mutable {
    std::optional<Error> failure = Shared::run(slot, task);
    task = nullptr;
    if (bytes && failure && failure->code() != Code::kCancelled) {
      slot.standing->note_failure();
    } else if (bytes) {
      slot.standing->note_time(since(start), *bytes);
      if (!failure && slot.is_wanted) slot.standing->note_success();
    }
    std::unique_lock lock(shared->mutex);
    slot.outcome = {true, std::move(failure)};
    slot.stuck.reset();
    ++shared->ends;
    lock.unlock();
    shared->ended.notify_one();
  };
  std::invoke(kind_ == Kind::kRead ? &SetMember::post_read : &SetMember::post_write, member,
              std::move(errand));
  return seen_.size() - 1;
}

void Errands::wait(std::optional<Clock::time_point> deadline) {
  std::unique_lock lock(shared_->mutex);
  while (shared_->ends == seen_ends_ && (!deadline || Clock::now() < *deadline)) {
    const Clock::time_point soon = Clock::now() + kInterruptInterval;
    if (shared_->ended.wait_until(lock, std::min(soon, deadline.value_or(soon))) ==
        std::cv_status::timeout) {
      lock.unlock();
      check_interrupt();
      lock.lock();
    }
  }
  seen_ends_ = shared_->ends;
  for (size_t number = 0; number < seen_.size(); ++number) {
    if (!seen_[number].has_ended) seen_[number] = shared_->slots[number].outcome;
  }
}

bool Errands::have_all_ended() const { return std::ranges::all_of(seen_, &Outcome::has_ended); }

void Errands::give_up(size_t number) {
  const std::lock_guard lock(shared_->mutex);
  Shared::Slot& slot = shared_->slots[number];
  slot.is_wanted = false;
  if (slot.outcome.has_ended) return;
  slot.standing->note_failure();
  slot.stuck = slot.standing->note_stuck();
}

std::vector<std::optional<Error>> ask_all(std::span<SetMember* const> members, Duration limit,
                                          const std::function<void(size_t)>& task, size_t enough) {
  Errands errands(Errands::Kind::kRead);
  for (size_t number = 0; number < members.size(); ++number)
    errands.start(*members[number], std::nullopt, [task, number] { task(number); });
  Duration waited{};
  for (size_t sound = 0; !errands.have_all_ended() && sound < enough && waited < limit;) {
    const Clock::time_point start = Clock::now();
    errands.wait(start + kInterruptInterval);
    // A pause of this process is not the members' fault.
    waited += std::min(since(start), 2 * kInterruptInterval);
    sound = 0;
    for (size_t number = 0; number < members.size(); ++number)
      sound += errands.has_ended(number) && !errands.failure(number) ? 1 : 0;
  }
  std::vector<std::optional<Error>> failures;
  failures.reserve(members.size());
  for (size_t number = 0; number < members.size(); ++number) {
    failures.push_back(errands.has_ended(number)
                           ? errands.failure(number)
                           : Error(Code::kIo, "{}: no answer in {}", members[number]->name(),
                                   format_duration(limit)));
  }
  return failures;
}

}  // namespace headrace
