// A bucket's tags are in the record of its root.
#include "frontend/s3/history.h"
#include "frontend/s3/operations.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

Object find_tagged(Scope& scope, const Call& call) {
  if (!call.target.key.empty()) return find_version(scope, call.caller, call.target);
  const Inode root = named_inode(scope, kRoot);
  return {root, Record::read(scope, root)};
}

void tag_version(const Call& call, const Tags& tags) {
  amend_version(call, [&](Edit& edit, const Object& version, Record& record) {
    if (version.is_latest) {
      check_access(call.caller.user, version.inode, kMayWrite);
    } else {
      check_reach(edit.reading(), call.caller.user, version);
    }
    record.tags = tags;
  });
}

void tag_file(const Call& call, Volume& volume, const Object& object, const Tags& tags) {
  call.caller.allow(call.target.bucket, object.path, Right::kWrite);
  volume.session().run({.taken = {object.inode.id}}, [&](Edit& edit) {
    const Inode& inode = edit.take(object.inode.id);
    Record record = Record::read(edit.reading(), inode);
    if (inode.links == 0 || record.kept_inode != object.record.kept_inode)
      throw Refusal(EAGAIN, inode.name);
    check_access(call.caller.user, inode, kMayWrite);
    record.tags = tags;
    record.write(edit, inode);
  });
}

Reply set_tags(const Call& call, const Tags& tags, int status) {
  allow_key(call.caller, call.target.bucket, call.target.key, Right::kWrite);
  Object object;
  call.use([&](const Open& volume) {
    object = volume->tables().get([&](Scope& scope) { return find_tagged(scope, call); });
    if (object.kept == 0) tag_file(call, *volume, object, tags);
  });
  if (object.kept != 0) tag_version(call, tags);
  Reply reply{.status = status};
  add_version_id(reply, object);
  return reply;
}

}  // namespace

Reply get_tags(const Call& call) {
  allow_key(call.caller, call.target.bucket, call.target.key, Right::kList);
  const Object object = call.ask([&](Scope& scope) { return find_tagged(scope, call); });
  const Tags& tags = object.record.tags;
  if (tags.empty() && call.target.key.empty())
    throw Fault(404, "NoSuchTagSet", "The bucket has no tags.");
  Document document("Tagging");
  document.open("TagSet");
  for (const auto& [key, value] : tags)
    document.open("Tag").add("Key", key).add("Value", value).close();
  Reply reply = document.reply();
  add_version_id(reply, object);
  return reply;
}

Reply put_tags(const Call& call) {
  const s3::Xml set = parse_document(call.body, "Tagging").child("TagSet");
  if (set.name().empty()) throw malformed_xml();
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const s3::Xml& tag : set.children("Tag")) pairs.emplace_back(tag["Key"], tag["Value"]);
  const bool is_bucket = call.target.key.empty();
  return set_tags(call, checked_tags(pairs, is_bucket ? 50 : 10), is_bucket ? 204 : 200);
}

Reply delete_tags(const Call& call) { return set_tags(call, {}, 204); }

}  // namespace headrace::s3_gateway
