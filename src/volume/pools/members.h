// The stores behind a volume's layout, which it follows as that changes.
#pragma once

#include "store/set/set_read.h"
#include "volume/catalog.h"
#include "volume/pools/placement.h"

namespace headrace::volume {

// A writer acts on no older layout. So a member that has been draining for longer, and is empty,
// stays empty.
inline constexpr Duration kLayoutLife = std::chrono::seconds(2);

// Thread-safe.
class Members {
 public:
  Members(Tables tables, Description volume, Opener opener);
  ~Members();
  Members(const Members&) = delete;
  Members& operator=(const Members&) = delete;

  const Tables& tables() const { return tables_; }
  // As it was at the opening.
  const Description& volume() const { return volume_; }
  const Opener& opener() const { return opener_; }

  // As it was last read.
  std::shared_ptr<const Layout> layout() const;
  // It reads the catalog if that is longer ago than `age`. Not in a transaction.
  std::shared_ptr<const Layout> layout(Duration age) const;
  // One that has those members, unless they have been removed.
  std::shared_ptr<const Layout> layout_for(const Placement& placement) const;

  // It lives as long as this does. Its writes fail unless its folder shows that it is this member.
  SetMember& open(const MemberSpec& spec) const;
  // Of one of the volume's own that is in a pool. A member that is lost or removed has no shards.
  std::shared_ptr<SetObject> set_of(const Object& object, const Placement& placement) const;

  // Throws kChanged unless the catalog still has `before`.
  void replace(const Layout& before, const Layout& after) const;

 private:
  Tables tables_;
  Description volume_;
  Opener opener_;

  mutable std::mutex reading_;
  mutable std::mutex mutex_;
  mutable std::string text_;
  mutable std::shared_ptr<const Layout> layout_;
  mutable Clock::time_point read_at_;
  mutable std::map<MemberId, std::unique_ptr<SetMember>> opened_;
};

}  // namespace headrace::volume
