// A bucket's tags are in the record of its root.
#include "frontend/s3/objects.h"
#include "frontend/s3/operations.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

Object find_tagged(Scope& scope, const Call& call) {
  if (!call.target.key.empty()) return find_object(scope, call.caller, call.target.key);
  const Inode root = named_inode(scope, kRoot);
  return {root, Record::read(scope, root)};
}

void set_tags(const Call& call, const Tags& tags) {
  allow_key(call.caller, call.target.bucket, call.target.key, Right::kWrite);
  call.use([&](const Open& volume) {
    const Object object =
        volume->tables().get([&](Scope& scope) { return find_tagged(scope, call); });
    call.caller.allow(call.target.bucket, object.path, Right::kWrite);
    volume->session().run({.taken = {object.inode.id}}, [&](Edit& edit) {
      const Inode& inode = edit.take(object.inode.id);
      if (inode.links == 0) throw Refusal(EAGAIN, inode.name);
      check_access(call.caller.user, inode, kMayWrite);
      Record record = Record::read(edit.reading(), inode);
      record.tags = tags;
      record.write(edit, inode);
    });
  });
}

}  // namespace

Reply get_tags(const Call& call) {
  allow_key(call.caller, call.target.bucket, call.target.key, Right::kList);
  const Tags tags = call.ask([&](Scope& scope) { return find_tagged(scope, call).record.tags; });
  if (tags.empty() && call.target.key.empty())
    throw Fault(404, "NoSuchTagSet", "The bucket has no tags.");
  Document document("Tagging");
  document.open("TagSet");
  for (const auto& [key, value] : tags)
    document.open("Tag").add("Key", key).add("Value", value).close();
  return document.reply();
}

Reply put_tags(const Call& call) {
  const s3::Xml set = parse_document(call.body, "Tagging").child("TagSet");
  if (set.name().empty()) throw malformed_xml();
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const s3::Xml& tag : set.children("Tag")) pairs.emplace_back(tag["Key"], tag["Value"]);
  const bool is_bucket = call.target.key.empty();
  set_tags(call, checked_tags(pairs, is_bucket ? 50 : 10));
  return {.status = is_bucket ? 204 : 200};
}

Reply delete_tags(const Call& call) {
  set_tags(call, {});
  return {.status = 204};
}

}  // namespace headrace::s3_gateway
