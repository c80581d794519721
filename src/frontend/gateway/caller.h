// Who asks, and the two checks that every protocol makes: a tenant's grants and the zones' rules by
// path, and a user's permissions by inode.
#pragma once

#include "node/snapshot.h"
#include "volume/access.h"

namespace headrace::gateway {

enum class Right : std::uint8_t {
  kList,  // Names and attributes.
  kRead,
  kWrite,
};

struct Caller {
  std::shared_ptr<const node::Snapshot> known;
  // Null until it is known, and then nothing is granted.
  std::shared_ptr<const node::Tenant> tenant;
  volume::User user;
  std::string zone;  // The gateway's.

  // One with no user of its own acts as this process's, and passes all permissions.
  static Caller of(std::shared_ptr<const node::Snapshot> known,
                   std::shared_ptr<const node::Tenant> tenant, std::string zone);

  // A `path` is empty for the root, or has a '/' before each name, as a trail's text has.
  bool is_allowed(std::string_view volume, std::string_view path, Right right) const;
  // Throws Denial.
  void allow(std::string_view volume, std::string_view path, Right right) const;
  // Whether it has any grant on the path, above it or below it.
  bool has_business_in(std::string_view volume, std::string_view path = "") const;

  // Whether it may list the path, or has a grant there or below it.
  bool may_see(std::string_view volume, std::string_view path) const;

  // Throws Denial for a directory that has a quota, unless it may write the one above: it could
  // make it again without the quota.
  void allow_removing(std::string_view volume, std::string_view path,
                      const volume::Inode& inode) const;

  // Whether a rule is on the path, above it or below it.
  bool has_rules_in(std::string_view volume, std::string_view path = "",
                    bool of_other_zones = false) const;

  // Throws Denial if a move or a clone would take bytes out from under a rule.
  void check_rules(std::string_view volume, std::string_view from, std::string_view to_volume,
                   std::string_view to) const;
};

// EACCES, with a message that says which grant or rule it was. An operation may throw it.
class Denial : public volume::Refusal {
 public:
  explicit Denial(const Error& why) : Refusal(EACCES, why) {}
};

}  // namespace headrace::gateway
