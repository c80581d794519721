#include "volume/quotas.h"

namespace headrace::volume {
namespace {

// Visits a quota and those that hold it, until `visit` returns false. Damage cannot make it loop.
template <typename Map, typename Visit>
bool climb(Map& quotas, Id quota, const Visit& visit) {
  for (size_t left = quotas.size(); left > 0; --left) {
    const auto found = quotas.find(quota);
    if (found == quotas.end()) break;
    if (!visit(quota, found->second)) return false;
    quota = found->second.parent;
  }
  return true;
}

void charge(Quotas& quotas, Id quota, Usage usage) {
  climb(quotas, quota, [&](Id, Quota& outer) {
    outer.used += usage;
    return true;
  });
}

}  // namespace

Quotas read_quotas(Scope& scope) {
  Quotas quotas;
  for (const Range& range : scope.tables().ranges()) {
    for (const db::Row& row :
         scope.range(range.number)
             .query("SELECT directory, parent, most_bytes, most_inodes FROM @quotas")) {
      quotas[row.integer(0)] = {static_cast<Id>(row.integer(1)), {row.integer(2), row.integer(3)}};
    }
  }
  for (const Range& range : scope.tables().ranges()) {
    for (const db::Row& row : scope.range(range.number)
                                  .query("SELECT quota, CAST(sum(bytes) AS BIGINT), "
                                         "CAST(sum(inodes) AS BIGINT) FROM @usage "
                                         "GROUP BY quota")) {
      charge(quotas, row.integer(0), {row.integer(1), row.integer(2)});
    }
  }
  return quotas;
}

void QuotaBook::replace(Quotas quotas) {
  const std::lock_guard lock(mutex_);
  quotas_ = std::move(quotas);
}

void QuotaBook::add(const Charges& charges) {
  const std::lock_guard lock(mutex_);
  for (const auto& [quota, usage] : charges) charge(quotas_, quota, usage);
}

bool QuotaBook::knows(Id quota) const {
  const std::lock_guard lock(mutex_);
  return quotas_.contains(quota);
}

bool QuotaBook::holds(Id outer, Id inner) const {
  return !climb(quotas_, inner, [outer](Id id, const Quota&) { return id != outer; });
}

bool QuotaBook::fits(Id quota, Usage more, const Charges& pending, Id from) const {
  return climb(quotas_, quota, [&](Id id, const Quota& outer) {
    if (outer.most == Usage() || holds(id, from)) return true;
    Usage total = outer.used;
    total += more;
    for (const Charges* charges : {&pending, &reserved_}) {
      for (const auto& [inner, usage] : *charges) total += holds(id, inner) ? usage : Usage();
    }
    return (more.bytes <= 0 || outer.most.bytes == 0 || total.bytes <= outer.most.bytes) &&
           (more.inodes <= 0 || outer.most.inodes == 0 || total.inodes <= outer.most.inodes);
  });
}

bool QuotaBook::has_room(Id quota, Usage more, const Charges& pending, Id from) const {
  const std::lock_guard lock(mutex_);
  return fits(quota, more, pending, from);
}

bool QuotaBook::reserve(Id quota, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (!quotas_.contains(quota) || !fits(quota, {bytes, 0}, {}, 0)) return false;
  reserved_[quota].bytes += bytes;
  return true;
}

void QuotaBook::release(Id quota, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  reserved_[quota].bytes -= bytes;
  if (reserved_[quota].bytes == 0) reserved_.erase(quota);
}

}  // namespace headrace::volume
