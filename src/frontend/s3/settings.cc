// Settings that are the same for all. Reading one tells the truth, as does setting it to what it
// is.
#include <array>

#include "frontend/s3/operations.h"
#include "frontend/s3/versions.h"

namespace headrace::s3_gateway {
namespace {

struct Setting {
  std::string_view parameter;
  std::string_view answer;  // The root of a document, or the error for one that is absent.
  bool is_absent = false;
};

constexpr std::array kSettings{
    Setting{"accelerate", "AccelerateConfiguration"},
    Setting{"acl", "AccessControlPolicy"},
    Setting{"location", "LocationConstraint"},
    Setting{"logging", "BucketLoggingStatus"},
    Setting{"notification", "NotificationConfiguration"},
    Setting{"ownershipControls", "OwnershipControls"},
    Setting{"policyStatus", "PolicyStatus"},
    Setting{"publicAccessBlock", "PublicAccessBlockConfiguration"},
    Setting{"requestPayment", "RequestPaymentConfiguration"},
    Setting{"cors", "NoSuchCORSConfiguration", true},
    Setting{"encryption", "ServerSideEncryptionConfigurationNotFoundError", true},
    Setting{"lifecycle", "NoSuchLifecycleConfiguration", true},
    Setting{"policy", "NoSuchBucketPolicy", true},
    Setting{"replication", "ReplicationConfigurationNotFoundError", true},
    Setting{"website", "NoSuchWebsiteConfiguration", true},
};

constexpr std::array kBlocks{"BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy",
                             "RestrictPublicBuckets"};

const Setting& setting_of(std::string_view parameter) {
  return *std::ranges::find(kSettings, parameter, &Setting::parameter);
}

void check_exists(const Call& call, Right right) {
  if (right == Right::kWrite || !call.target.key.empty())
    allow_key(call.caller, call.target.bucket, call.target.key, right);
  if (call.target.key.empty()) {
    head_bucket(call);
  } else {
    call.ask([&](volume::Scope& scope) { return find_version(scope, call.caller, call.target); });
  }
}

bool is_as_it_is(const Call& call, const Setting& setting) {
  if (setting.parameter == "acl" && call.body.empty()) return call.has_header("x-amz-acl");
  if (setting.parameter == "acl") {
    const auto grants =
        parse_document(call.body, setting.answer).child("AccessControlList").children("Grant");
    return grants.size() == 1 && grants[0].child("Grantee")["ID"] == kOwner &&
           grants[0]["Permission"] == "FULL_CONTROL";
  }
  if (setting.parameter == "ownershipControls")
    return parse_document(call.body, setting.answer).child("Rule")["ObjectOwnership"] ==
           "BucketOwnerEnforced";
  if (setting.parameter != "publicAccessBlock") return false;
  const s3::Xml wanted = parse_document(call.body, setting.answer);
  return std::ranges::all_of(kBlocks, [&](const char* block) { return wanted[block] == "true"; });
}

}  // namespace

bool is_fixed_setting(std::string_view parameter) {
  return std::ranges::count(kSettings, parameter, &Setting::parameter) > 0;
}

Reply get_setting(const Call& call, std::string_view parameter) {
  const Setting& setting = setting_of(parameter);
  check_exists(call, Right::kList);
  if (setting.is_absent) throw Fault(404, setting.answer, "No bucket here has this setting.");
  Document document(setting.answer);
  if (parameter == "acl") {
    document.add_owner().open("AccessControlList").open("Grant");
    document.add_owner(
        "Grantee",
        R"( xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="CanonicalUser")");
    document.add("Permission", "FULL_CONTROL");
  }
  if (const std::string& region = call.gateway.options().s3_region;
      parameter == "location" && region != "us-east-1")
    document.add_text(region);
  if (parameter == "ownershipControls")
    document.open("Rule").add("ObjectOwnership", "BucketOwnerEnforced");
  if (parameter == "policyStatus") document.add("IsPublic", false);
  if (parameter == "requestPayment") document.add("Payer", "BucketOwner");
  if (parameter == "publicAccessBlock") {
    for (const char* block : kBlocks) document.add(block, true);
  }
  return document.reply();
}

Reply put_setting(const Call& call, std::string_view parameter) {
  check_exists(call, Right::kWrite);
  if (!is_as_it_is(call, setting_of(parameter)))
    throw not_implemented(fmt::format("a change of ?{}", parameter));
  return {};
}

Reply delete_setting(const Call& call, std::string_view parameter) {
  check_exists(call, Right::kWrite);
  if (!setting_of(parameter).is_absent)
    throw not_implemented(fmt::format("a change of ?{}", parameter));
  return {.status = 204};
}

}  // namespace headrace::s3_gateway
