// Limits on directories. Each inode is charged to the nearest one above it, in rows of deltas, and
// a quota's total includes those of the quotas inside it. The root always has one.
#pragma once

#include <map>
#include <mutex>

#include "volume/tables.h"

namespace headrace::volume {

inline constexpr size_t kMostQuotas = 10000;

struct Quota {
  Id parent = 0;  // The quota that holds it.
  Usage most;     // 0 for no limit.
  Usage used;
};

// By directory.
using Quotas = std::map<Id, Quota>;
using Charges = std::map<Id, Usage>;

Quotas read_quotas(Scope& scope);

// What this process knows of them: the totals as last read, and its own changes since. Thread-safe.
class QuotaBook {
 public:
  void replace(Quotas quotas);
  void add(const Charges& charges);
  bool knows(Id quota) const;

  // Whether `more` fits beside `pending` and what is reserved. Only quotas that do not also hold
  // `from` count.
  bool has_room(Id quota, Usage more, const Charges& pending = {}, Id from = 0) const;

  // Room for bytes that are written and not yet committed.
  bool reserve(Id quota, int64_t bytes);
  void release(Id quota, int64_t bytes);

 private:
  bool fits(Id quota, Usage more, const Charges& pending, Id from) const;
  bool holds(Id outer, Id inner) const;

  mutable std::mutex mutex_;
  Quotas quotas_;
  Charges reserved_;
};

}  // namespace headrace::volume
