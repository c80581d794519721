#include "store/s3/restore.h"

#include "base/text.h"
#include "store/s3/encoding.h"

namespace headrace::s3 {
namespace {

Answer look_up(Bucket& bucket, const std::string& key, std::string_view action) {
  const Call call{.method = "HEAD", .key = key, .action = action, .is_hedged = true};
  Answer head = bucket.send(call);
  if (head.is_absent())
    throw Error(Code::kNotFound, "{}: cannot {}: there is no such object", key, action);
  if (!head.succeeded()) throw bucket.error(call, head);
  return head;
}

// INTELLIGENT_TIERING has archive tiers within the class.
bool is_in_archive_tier(const Answer& head) { return !head.header("x-amz-archive-status").empty(); }

// A restored object keeps its class.
bool is_archived(const Answer& head) {
  const std::string_view storage_class = head.header("x-amz-storage-class");
  return storage_class == "GLACIER" || storage_class == "DEEP_ARCHIVE" || is_in_archive_tier(head);
}

}  // namespace

Thaw restore_state(Bucket& bucket, const std::string& key) {
  const Answer head = look_up(bucket, key, "look up");
  const std::string_view progress = head.header("x-amz-restore");
  if (progress.find(R"(ongoing-request="true")") != std::string_view::npos) return Thaw::kThawing;
  if (progress.find(R"(ongoing-request="false")") != std::string_view::npos) return Thaw::kReadable;
  return is_archived(head) ? Thaw::kFrozen : Thaw::kReadable;
}

void restore(Bucket& bucket, const std::string& key, unsigned days, const std::string& tier) {
  if (days == 0) throw Error(Code::kUsage, "{}: cannot restore: it needs at least one day", key);
  if (tier != "Standard" && tier != "Bulk" && tier != "Expedited") {
    throw Error(Code::kUsage, "{}: cannot restore: the tier is Standard, Bulk or Expedited, not {}",
                key, quote(tier));
  }
  const Answer head = look_up(bucket, key, "restore");
  if (!is_archived(head)) return;
  // An object leaves an archive tier for good, so no copy is made that could have a lifetime.
  const std::string body =
      fmt::format(R"(<RestoreRequest xmlns="http://s3.amazonaws.com/doc/2006-03-01/">)"
                  "{}<GlacierJobParameters>{}</GlacierJobParameters></RestoreRequest>",
                  is_in_archive_tier(head) ? "" : xml_element("Days", std::to_string(days)),
                  xml_element("Tier", tier));
  const Call call{
      .method = "POST",
      .key = key,
      .action = "restore",
      .query = {{"restore", ""}},
      .headers = {{"content-md5", to_base64(md5(body))}, {"content-type", "application/xml"}},
      .body = body};
  const Answer answer = bucket.send(call);
  // The last two say that it has left the archive since it was looked up.
  if (!answer.succeeded() && !answer.is({"RestoreAlreadyInProgress", "InvalidObjectState",
                                         "ObjectAlreadyInActiveTierError"})) {
    throw bucket.error(call, answer);
  }
}

}  // namespace headrace::s3
