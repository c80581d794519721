// Small files beside the checkpoints, which say who is using one. One listing tells all of them.
//
// A reader writes its hold and then looks for a remover's; a remover writes its own and then looks
// for readers'. So at least one of the two sees the other.
#pragma once

#include <thread>
#include <vector>

#include "store/place.h"

namespace headrace::checkpoint {

inline constexpr Duration kDefaultLease = std::chrono::minutes(10);

enum class Use : std::uint8_t { kPin, kRead, kWrite, kRemove };

struct Hold {
  std::string key;
  std::string folder;  // The name of the checkpoint's.
  Use use = Use::kPin;
  int64_t expires_ms = 0;  // By the store's clock.
  int64_t modified_ms = 0;
  bool is_orphan = false;  // Its process was on this host, and has ended.

  bool is_live(int64_t store_now_ms) const {
    return use == Use::kPin || (!is_orphan && store_now_ms < expires_ms);
  }
};

class Holds {
 public:
  explicit Holds(const Place& place);

  const std::vector<Hold>& all() const { return holds_; }
  bool has_live(std::string_view folder, Use use) const;
  // The time of the newest hold. It is the store's own, and never ahead of its clock.
  int64_t now_ms() const { return now_ms_; }

 private:
  std::vector<Hold> holds_;
  int64_t now_ms_ = 0;
};

// A hold that is renewed for as long as this lives.
class Lease {
 public:
  Lease(const Place& place, std::string_view folder, Use use, Duration term);
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  // The file stays, as the sign of unfinished work.
  void leave_behind() { is_left_ = true; }

 private:
  Place file_;
  bool is_left_ = false;
  uint64_t generation_;
  std::unique_ptr<std::jthread> renewer_;
};

void set_pin(const Place& place, std::string_view folder, bool is_pinned);

// For work that is worth a few seconds and no error, even on a thread that was interrupted. Returns
// whether it succeeded.
bool try_briefly(const std::function<void()>& action) noexcept;

}  // namespace headrace::checkpoint
