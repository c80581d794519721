// A bucket is a volume.
#include <algorithm>

#include "base/text.h"
#include "frontend/s3/operations.h"
#include "frontend/s3/versioning.h"
#include "volume/paths.h"
#include "volume/removal.h"
#include "volume/versions.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

constexpr uint64_t kMostBucketsInPage = 10'000;
// A root that counts as removed takes no entries, and this is too late for garbage collection.
// The time of the sealing is added to it.
constexpr int64_t kSealed = INT64_MAX / 2;

void check_bucket_name(const std::string& name) {
  const auto is_among = [](std::string_view text, std::string_view letters) {
    return text.find_first_not_of(letters) == std::string_view::npos;
  };
  const std::vector<std::string_view> labels = split_at('.', name);
  const bool are_labels_good = std::ranges::all_of(labels, [&](std::string_view label) {
    return !label.starts_with('-') && !label.ends_with('-');
  });
  if (name.size() < 3 || name.size() > 63 || !are_labels_good ||
      !is_among(name, "abcdefghijklmnopqrstuvwxyz0123456789-.") ||
      std::ranges::count(name, '.') + 1 != std::ssize(labels) ||
      (labels.size() == 4 && is_among(name, "0123456789."))) {
    throw Fault(
        400, "InvalidBucketName",
        "A bucket's name is a host name of 3 to 63 of a-z, 0-9, '-' and '.', and no address.");
  }
}

bool exists(const Call& call) {
  try {
    return !call.ask([](Scope& scope) { return read_bare_inodes(scope, {kRoot}); }).empty();
  } catch (const gateway::NoSuchVolume&) {
    return false;
  }
}

Description create_volume(const Call& call) {
  const gateway::Volumes& volumes = call.gateway.volumes();
  try {
    return volumes.catalog().create(
        {.name = call.target.bucket, .pool = call.gateway.options().bucket_pool}, volumes.opener());
  } catch (const Error& error) {
    if (error.code() == Code::kUsage)
      throw not_implemented("new buckets, since it has no --bucket-pool");
    if (error.code() != Code::kExists) throw;
    throw Fault(409, "OperationAborted", "The bucket is being made or removed.");
  }
}

void change_root(const Call& call, const std::function<void(Edit&)>& operation) {
  call.use([&](const Open& volume) { volume->session().run({.taken = {kRoot}}, operation); });
}

Fault in_removal() { return {409, "OperationAborted", "The bucket is being removed."}; }

// A seal that is older than a request can be was left by one that was cut off.
void check_unsealed(Edit& edit) {
  const int64_t age_ms = edit.now_ms() - (edit.take(kRoot).removed_ms - kSealed);
  if (age_ms < 2 * gateway::kLongestTask / std::chrono::milliseconds(1)) throw in_removal();
}

void lift_old_seal(const Call& call) {
  if (call.ask([](Scope& scope) { return named_inode(scope, kRoot).removed_ms; }) == 0) return;
  change_root(call, [](Edit& edit) {
    check_unsealed(edit);
    edit.change(kRoot).removed_ms = 0;
  });
}

void check_empty(Scope& scope) {
  if (!read_entries(scope, kRoot, "", 1).empty())
    throw Fault(409, "BucketNotEmpty", "The bucket is not empty.");
  if (!volume::list_versions(scope, "", "", 1).empty())
    throw Fault(409, "BucketNotEmpty", "The bucket has versions or delete markers.");
}

void close_and_remove(const Call& call, bool is_dry_run) {
  gateway::Volumes& volumes = call.gateway.volumes();
  call.gateway.sources().forget(call.target.bucket);
  try {
    if (volumes.close(call.target.bucket)) {
      remove_volume(volumes.catalog(), call.target.bucket, volumes.opener(), is_dry_run);
      return;
    }
  } catch (const Error& error) {
    if (error.code() == Code::kNotFound) throw gateway::NoSuchVolume(call.target.bucket);
    if (error.code() != Code::kDenied) throw;
  }
  throw Fault(
      409, "OperationAborted",
      "The bucket is in use: by a request, a mount, or another gateway in the last 15 seconds.");
}

}  // namespace

Reply list_buckets(const Call& call) {
  const uint64_t most = std::clamp<uint64_t>(call.target.number("max-buckets").value_or(kNever), 1,
                                             kMostBucketsInPage);
  const std::string& region = call.gateway.options().s3_region;
  const std::string prefix = call.target.text("prefix");
  const std::string after = call.target.text("continuation-token");
  std::vector<Description> volumes = call.gateway.volumes().catalog().list();
  std::erase_if(volumes, [&](const Description& one) {
    return !one.is_ready || !one.name.starts_with(prefix) || one.name <= after ||
           !call.caller.has_business_in(one.name);
  });
  if (call.target.has("bucket-region") && call.target.text("bucket-region") != region)
    volumes.clear();
  std::ranges::sort(volumes, {}, &Description::name);
  Document document("ListAllMyBucketsResult");
  document.add_owner().add_unless_empty("Prefix", prefix);
  if (volumes.size() > most) {
    volumes.resize(most);
    document.add("ContinuationToken", volumes.back().name);
  }
  document.open("Buckets");
  for (const Description& one : volumes) {
    document.open("Bucket")
        .add("Name", one.name)
        .add("CreationDate", iso_date(one.created_ms / 1000))
        .add("BucketRegion", region)
        .close();
  }
  return document.reply();
}

Reply create_bucket(const Call& call) {
  const std::string& name = call.target.bucket;
  const std::string& region = call.gateway.options().s3_region;
  if (!call.body.empty()) {
    const s3::Xml wanted = parse_document(call.body, "CreateBucketConfiguration");
    if (const std::string where = wanted["LocationConstraint"]; !where.empty() && where != region)
      throw Fault(400, "InvalidLocationConstraint",
                  fmt::format("The gateway's region is {}.", region));
    for (const char* element : {"Bucket", "Location", "Tags"}) {
      if (!wanted.child(element).name().empty())
        throw not_implemented(fmt::format("a new bucket's {}", element));
    }
  }
  Reply made{.headers = {{"Location", "/" + percent_encode(name)}}};
  const bool wants_lock = lower_case(call.header("x-amz-bucket-object-lock-enabled")) == "true";
  if (exists(call)) {
    if (!call.caller.has_business_in(name))
      throw Fault(409, "BucketAlreadyExists", "The name is taken.");
    if (call.caller.is_allowed(name, "", Right::kWrite)) lift_old_seal(call);
    if (region == "us-east-1" && !wants_lock) return made;  // As there.
    throw Fault(409, "BucketAlreadyOwnedByYou", "The bucket exists.");
  }
  call.caller.allow(name, "", Right::kWrite);
  check_bucket_name(name);
  create_volume(call);
  if (const User& user = call.caller.user; !user.is_trusted) {
    change_root(call, [&](Edit& edit) {
      Inode& root = edit.change(kRoot);
      root.uid = user.uid;
      root.gid = user.gid;
    });
  }
  if (wants_lock) change_root(call, [](Edit& edit) { Versioning{"Enabled", true}.write(edit); });
  return made;
}

Reply head_bucket(const Call& call) {
  if (!call.caller.has_business_in(call.target.bucket))
    call.caller.allow(call.target.bucket, "", Right::kList);
  call.ask([](Scope& scope) { return named_inode(scope, kRoot); });
  return {.headers = {{"x-amz-bucket-region", call.gateway.options().s3_region}}};
}

// The seal keeps a write from being acknowledged between the check and the removal.
Reply delete_bucket(const Call& call) {
  call.caller.allow(call.target.bucket, "", Right::kWrite);
  const Inode root = call.ask([](Scope& scope) {
    check_empty(scope);
    return named_inode(scope, kRoot);
  });
  if (!call.caller.user.owns(root))
    throw access_denied("Only the owner of its root directory may remove a bucket.");
  close_and_remove(call, true);
  change_root(call, [](Edit& edit) {
    check_unsealed(edit);
    check_empty(edit.reading());
    edit.change(kRoot).removed_ms = kSealed + edit.now_ms();
  });
  try {
    close_and_remove(call, false);
  } catch (const Fault&) {
    change_root(call, [](Edit& edit) { edit.change(kRoot).removed_ms = 0; });
    throw;
  }
  return {.status = 204};
}

}  // namespace headrace::s3_gateway
