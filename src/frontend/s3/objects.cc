#include "frontend/s3/objects.h"

#include "volume/attributes.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

constexpr size_t kLongestKey = 1024;

std::optional<Object> as_object(Scope& scope, Inode inode) {
  const std::optional<std::string> stored = read_attribute(scope, inode.id, kRecordAttribute);
  if (inode.is_directory() && !stored && !read_entries(scope, inode.id, "", 1).empty())
    return std::nullopt;
  Record record = Record::of(inode, stored);
  const bool is_link = inode.is_link();
  return Object{.inode = std::move(inode), .record = std::move(record), .is_link = is_link};
}

}  // namespace

std::optional<Key> Key::parse(std::string_view text) {
  Key key{.is_directory = text.ends_with('/')};
  while (!text.empty()) {
    const std::string_view name = text.substr(0, text.find('/'));
    if (name.empty() || name == "." || name == ".." || name.size() > kLongestName ||
        name.find('\0') != std::string_view::npos) {
      return std::nullopt;
    }
    key.path.names.emplace_back(name);
    text.remove_prefix(std::min(name.size() + 1, text.size()));
  }
  return key.path.names.empty() ? std::nullopt : std::optional(std::move(key));
}

void check_key_size(std::string_view key) {
  const auto is_long = [](std::string_view name) { return name.size() > kLongestName; };
  if (key.size() > kLongestKey || std::ranges::any_of(split_at('/', key), is_long))
    throw Fault(400, "KeyTooLongError",
                "A key has up to 1,024 bytes, and up to 255 between two '/'.");
}

Key Key::for_writing(const Call& call) {
  const std::string& text = call.target.key;
  allow_key(call.caller, call.target.bucket, text, Right::kWrite);
  check_key_size(text);
  if (!is_utf8(text)) throw invalid_argument("A key must be UTF-8.");
  if (auto key = parse(text)) return std::move(*key);
  throw invalid_argument(
      "A key is a path here: none of its parts can be empty, '.' or '..', or hold a NUL.");
}

std::string Key::text() const { return Trail{.missing = path.names}.text(); }

void allow_key(const gateway::Caller& caller, std::string_view bucket, std::string_view key,
               Right right) {
  if (key.ends_with('/')) key.remove_suffix(1);
  caller.allow(bucket, key.empty() ? "" : fmt::format("/{}", key), right);
}

std::optional<Object> follow_link(Scope& scope, const gateway::Caller& caller,
                                  const Trail& directory, const Entry& link) {
  std::optional<Trail> target;
  try {
    target = follow(scope, directory, link, caller.user);
  } catch (const Refusal&) {
    return std::nullopt;
  }
  if (!target || !S_ISREG(target->type()) ||
      !caller.is_allowed(scope.tables().name(), target->text(), Right::kRead))
    return std::nullopt;
  std::optional<Object> object = as_object(scope, named_inode(scope, target->id()));
  if (!object || !may(caller.user, object->inode, kMayRead)) return std::nullopt;
  object->path = target->text();
  object->is_link = true;
  return object;
}

std::optional<Object> look_up_object(Scope& scope, const gateway::Caller& caller,
                                     std::string_view key) {
  const std::optional<Key> parsed = Key::parse(key);
  // Even for a key that cannot be, so that a bucket that has gone is found out.
  Trail trail = resolve(scope, parsed ? parsed->path : Path{{"/"}}, caller.user);
  if (!parsed || !trail.exists()) return std::nullopt;
  std::optional<Object> object;
  if (trail.type() == (parsed->is_directory ? S_IFDIR : S_IFREG)) {
    object = as_object(scope, named_inode(scope, trail.id()));
    if (object) object->path = trail.text();
  } else if (S_ISLNK(trail.type()) && !parsed->is_directory) {
    const Entry link = trail.entries.back();
    trail.entries.pop_back();
    object = follow_link(scope, caller, trail, link);
  }
  return object;
}

std::optional<Object> take_object(Edit& edit, const Name& name, bool is_directory) {
  const std::optional<Entry> entry = edit.take_entry(name);
  if (!entry || S_ISDIR(entry->type) != is_directory) return std::nullopt;
  Inode inode = edit.take(entry->inode);
  return as_object(edit.reading(), std::move(inode));
}

void add_sums(Reply& reply, const Record& record) {
  reply.headers.emplace_back("ETag", record.quoted_etag());
  if (!record.checksum) return;
  reply.headers.emplace_back(header_of(record.checksum->algorithm), record.checksum->text);
  reply.headers.emplace_back("x-amz-checksum-type", record.checksum->type());
}

}  // namespace headrace::s3_gateway
