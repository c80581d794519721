// One store of a set. It has threads of its own, so one that hangs holds up no caller and no other
// member, and it remembers how it has done.
#pragma once

#include <atomic>

#include "base/workers.h"
#include "store/gather.h"

namespace headrace {

// Where this process stands. By default HEADRACE_ZONE, or "default".
void set_own_zone(std::string zone);
std::string own_zone();

// A member's record at reading, or at writing. Thread-safe.
class Standing {
 public:
  // For a while after a failure, longer with each in a row; and while it has not returned from a
  // task that was given up.
  bool is_avoided() const;
  // What a task of that size usually takes. Zero if that is not known.
  Duration usual_time(uint64_t bytes) const;

  void note_time(Duration taken, uint64_t bytes);
  void note_success() { failures_ = 0; }
  void note_failure();
  // Until the result is dropped.
  std::shared_ptr<void> note_stuck();

 private:
  std::atomic<Clock::time_point> avoided_until_{Clock::time_point()};
  std::atomic<unsigned> failures_{0};
  std::atomic<unsigned> stuck_{0};
  std::atomic<double> usual_us_{0};
};

struct MemberSettings {
  std::string name;  // For messages.
  bool is_near = true;
  std::function<Place()> open_folder;
  // Called on the member's threads, in place of `put_pieces`.
  std::function<void(const Place&, Pieces)> put = put_pieces;
};

// Thread-safe. Dropping it interrupts its tasks and waits for them.
class SetMember {
 public:
  explicit SetMember(MemberSettings settings) : settings_(std::move(settings)) {}

  const std::string& name() const { return settings_.name; }
  bool is_near() const { return settings_.is_near; }
  // It is opened at the first call.
  const Place& folder() const;
  void put(std::string_view name, Pieces pieces) const { settings_.put(folder() / name, pieces); }

  Standing reading;
  Standing writing;
  void post_read(std::function<void()> task) { post(readers_, std::move(task)); }
  void post_write(std::function<void()> task) { post(writers_, std::move(task)); }
  bool is_idle() const { return tasks_ == 0; }

 private:
  void post(Workers& workers, std::function<void()> task);

  MemberSettings settings_;
  std::atomic<size_t> tasks_{0};
  mutable std::mutex opening_;
  mutable Place folder_;
  Workers readers_{32};
  Workers writers_{32};
};

// Drops them, and waits no more than a moment for one that hangs, as in a call to a dead disk.
// Until that returns, no other member of its name can be opened, so hung threads do not pile up.
void dismiss(std::vector<std::unique_ptr<SetMember>> members) noexcept;

// Where one shard of an object is. With no member it is nowhere.
struct ShardFile {
  SetMember* member = nullptr;
  std::string name;  // In the member's folder.
};

}  // namespace headrace
