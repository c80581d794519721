// The operations on one version's lock.
#include "frontend/s3/history.h"
#include "frontend/s3/operations.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

Lock lock_of(const Call& call) {
  allow_key(call.caller, call.target.bucket, call.target.key, Right::kList);
  return call.ask([&](Scope& scope) {
    Versioning::read(scope).check_lock();
    return find_version(scope, call.caller, call.target).record.lock;
  });
}

Reply change_lock(const Call& call, const std::function<void(Edit&, Lock&)>& change) {
  Reply reply;
  add_version_id(reply, amend_version(call, [&](Edit& edit, const Object& version, Record& record) {
                   check_reach(edit.reading(), call.caller.user, version);
                   change(edit, record.lock);
                   if (borrows_bytes(edit.reading(), version.inode.id)) {
                     throw invalid_request(
                         "The version is an attached file, whose bytes the volume does not hold. "
                         "Copy it, and lock the copy.");
                   }
                 }));
  return reply;
}

s3::Xml read_wish(const Call& call, std::string_view root) {
  allow_key(call.caller, call.target.bucket, call.target.key, Right::kWrite);
  call.ask(Versioning::read).check_lock();
  return parse_document(call.body, root);
}

Fault not_set() {
  return {404, "NoSuchObjectLockConfiguration", "The version does not have this setting."};
}

}  // namespace

Reply get_retention(const Call& call) {
  const Retention retention = lock_of(call).retention;
  if (retention.mode.empty()) throw not_set();
  return Document("Retention")
      .add("Mode", retention.mode)
      .add("RetainUntilDate", iso_date(retention.until))
      .reply();
}

Reply put_retention(const Call& call) {
  const s3::Xml wanted = read_wish(call, "Retention");
  const std::string mode = wanted["Mode"];
  if (!mode.empty() && !is_retention_mode(mode)) throw malformed_xml();
  const Retention next = Retention::parse(mode, wanted["RetainUntilDate"]);
  return change_lock(call, [&](Edit& edit, Lock& lock) {
    lock.retention.check_change(next, edit.now_ms() / 1000,
                                bypasses_governance(edit.reading(), call));
    lock.retention = next;
  });
}

Reply get_legal_hold(const Call& call) {
  const std::string hold = lock_of(call).hold;
  if (hold.empty()) throw not_set();
  return Document("LegalHold").add("Status", hold).reply();
}

Reply put_legal_hold(const Call& call) {
  const std::string hold = read_wish(call, "LegalHold")["Status"];
  if (hold != "ON" && hold != "OFF") throw malformed_xml();
  return change_lock(call, [&](Edit& edit, Lock& lock) {
    // Or any writer could lift it, and then delete the version.
    if (lock.hold == "ON" && hold == "OFF" && !governs(edit.reading(), call))
      throw access_denied("Only the owner of the bucket's root directory may lift a legal hold.");
    lock.hold = hold;
  });
}

}  // namespace headrace::s3_gateway
