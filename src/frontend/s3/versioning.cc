#include "frontend/s3/versioning.h"

#include "base/text.h"
#include "frontend/s3/operations.h"
#include "frontend/s3/record_lines.h"
#include "store/s3/encoding.h"
#include "volume/attributes.h"
#include "volume/paths.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

constexpr std::string_view kAttribute = "headrace.s3.versioning";
constexpr uint64_t kMostYears = 100;

Versioning versioning_of(const Call& call) {
  head_bucket(call);
  return call.ask(Versioning::read);
}

void change_versioning(const Call& call, const std::function<void(Versioning&)>& change) {
  call.caller.allow(call.target.bucket, "", Right::kWrite);
  call.use([&](const Open& volume) {
    volume->session().run({.taken = {kRoot}}, [&](Edit& edit) {
      if (!governs(edit.reading(), call))
        throw access_denied("Only the owner of its root directory may change this of a bucket.");
      Versioning versioning = Versioning::read(edit.reading());
      change(versioning);
      versioning.write(edit);
    });
  });
}

// 0 if it is absent.
uint64_t period_in(const s3::Xml& rule, const char* unit, uint64_t most) {
  if (rule.child(unit).name().empty()) return 0;
  const uint64_t count = s3::parse_number(s3::trimmed(rule[unit])).value_or(0);
  if (count == 0 || count > most)
    throw Fault(400, "InvalidRetentionPeriod", "A retention is of 1 day to 100 years.");
  return count;
}

}  // namespace

Versioning Versioning::read(Scope& scope) {
  Versioning versioning;
  const std::optional<std::string> stored = read_attribute(scope, kRoot, kAttribute);
  if (!stored) return versioning;
  for (auto& [kind, name, value] : lines_of(*stored)) {
    if (kind == "versioning") {
      versioning.status = std::move(name);
      versioning.has_lock = value == "lock";
    } else if (kind == "days" || kind == "years") {
      versioning.mode = std::move(name);
      (kind == "days" ? versioning.days : versioning.years) = number_of(value);
    } else {
      throw damaged();
    }
  }
  return versioning;
}

void Versioning::confirm(Edit& edit) const {
  if (read(edit.reading()) != *this) throw Outdated();
}

void Versioning::write(Edit& edit) const {
  std::string text(kFirstLine);
  add_line(text, {"versioning", status, has_lock ? "lock" : ""});
  if (days > 0) add_line(text, {"days", mode, std::to_string(days)});
  if (years > 0) add_line(text, {"years", mode, std::to_string(years)});
  put_attribute(edit, kRoot, kAttribute, text);
}

// A leap day is counted for every four years begun, so that none is too short.
Retention Versioning::default_retention(int64_t now) const {
  const auto all_days = static_cast<int64_t>(days + (365 * years) + ((years + 3) / 4));
  return mode.empty() ? Retention() : Retention{mode, now + (all_days * 86'400)};
}

void Versioning::check_lock() const {
  if (!has_lock) throw invalid_request("The bucket does not have object lock.");
}

bool governs(Scope& scope, const Call& call) {
  return call.caller.is_allowed(call.target.bucket, "", Right::kWrite) &&
         call.caller.user.owns(named_inode(scope, kRoot));
}

bool bypasses_governance(Scope& scope, const Call& call) {
  return lower_case(call.header("x-amz-bypass-governance-retention")) == "true" &&
         governs(scope, call);
}

Reply get_versioning(const Call& call) {
  return Document("VersioningConfiguration")
      .add_unless_empty("Status", versioning_of(call).status)
      .reply();
}

Reply put_versioning(const Call& call) {
  const s3::Xml wanted = parse_document(call.body, "VersioningConfiguration");
  const std::string status = wanted["Status"];
  if (const std::string mfa = wanted["MfaDelete"]; !mfa.empty() && mfa != "Disabled")
    throw not_implemented("MFA delete");
  if (!wanted.child("ExcludedPrefixes").name().empty() || wanted["ExcludeFolders"] == "true")
    throw not_implemented("versioning of a part of a bucket");
  if (status != "Enabled" && status != "Suspended") throw malformed_xml();
  change_versioning(call, [&](Versioning& versioning) {
    versioning.status = status;
    if (versioning.has_lock && versioning.is_suspended())
      throw Fault(409, "InvalidBucketState", "A bucket with object lock keeps its versioning.");
  });
  return {};
}

Reply get_bucket_lock(const Call& call) {
  const Versioning versioning = versioning_of(call);
  if (!versioning.has_lock) {
    throw Fault(404, "ObjectLockConfigurationNotFoundError",
                "The bucket does not have object lock.");
  }
  Document document("ObjectLockConfiguration");
  document.add("ObjectLockEnabled", "Enabled");
  if (!versioning.mode.empty())
    document.open("Rule").open("DefaultRetention").add("Mode", versioning.mode);
  if (versioning.days > 0) document.add("Days", versioning.days);
  if (versioning.years > 0) document.add("Years", versioning.years);
  return document.reply();
}

Reply put_bucket_lock(const Call& call) {
  const s3::Xml wanted = parse_document(call.body, "ObjectLockConfiguration");
  const s3::Xml rule = wanted.child("Rule").child("DefaultRetention");
  const Versioning locked{"Enabled", true, rule["Mode"], period_in(rule, "Days", 365 * kMostYears),
                          period_in(rule, "Years", kMostYears)};
  const bool is_rule_good =
      is_retention_mode(locked.mode) && (locked.days > 0) != (locked.years > 0);
  if (wanted["ObjectLockEnabled"] != "Enabled" ||
      (!wanted.child("Rule").name().empty() && !is_rule_good))
    throw malformed_xml();
  change_versioning(call, [&](Versioning& versioning) {
    if (versioning.status != locked.status)
      throw Fault(409, "InvalidBucketState", "Object lock needs versioning to be enabled.");
    versioning = locked;
  });
  return {};
}

}  // namespace headrace::s3_gateway
