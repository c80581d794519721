// A bucket's settings of versioning and object lock, which are an attribute of its root.
#pragma once

#include "frontend/s3/call.h"
#include "frontend/s3/lock.h"
#include "volume/edit.h"

namespace headrace::s3_gateway {

// The settings have changed since an operation was planned, so it must be planned again.
struct Outdated : volume::Refusal {
  Outdated() : Refusal(ECANCELED, "the bucket's versioning") {}
};

struct Versioning {
  std::string status;  // Enabled, Suspended, or empty if it was never set.
  bool has_lock = false;
  // The retention of a new version that names none: a mode, and days or years.
  std::string mode;
  uint64_t days = 0;
  uint64_t years = 0;

  static Versioning read(volume::Scope& scope);
  void write(volume::Edit& edit) const;
  // Throws Outdated. Call it with the key's name taken, or the root shared.
  void confirm(volume::Edit& edit) const;

  bool operator==(const Versioning&) const = default;

  bool is_off() const { return status.empty(); }
  bool is_suspended() const { return status == "Suspended"; }
  Retention default_retention(int64_t now) const;
  // Throws a Fault unless it has object lock.
  void check_lock() const;
};

// Whether the caller may write all of the bucket, and owns its root.
bool governs(volume::Scope& scope, const Call& call);

// Whether the request asks to bypass governance, and may.
bool bypasses_governance(volume::Scope& scope, const Call& call);

}  // namespace headrace::s3_gateway
