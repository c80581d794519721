#include "frontend/s3/versions.h"

#include <charconv>

#include "base/random.h"
#include "volume/attributes.h"
#include "volume/snapshot.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

constexpr size_t kDigits = 16;
// The marks of what has no bytes of its own.
constexpr uint64_t kLostFile = 0;
constexpr uint64_t kLink = 1;

uint64_t order_of(std::string_view place) {
  uint64_t falling = 0;
  std::from_chars(place.data(), place.data() + std::min(place.size(), kDigits), falling, 16);
  return ~falling;
}

std::string place_at(uint64_t order, std::optional<uint64_t> mark) {
  return fmt::format("{:016x}{}", ~order,
                     mark ? fmt::format("{:016x}", *mark) : std::string(kNullVersion));
}

std::optional<Object> read_newest(Scope& scope, std::string_view key) {
  std::optional<Version> newest = Key::parse(key) ? newest_version(scope, key) : std::nullopt;
  return newest ? std::optional(read_version(scope, std::move(*newest))) : std::nullopt;
}

}  // namespace

std::string id_of(std::string_view place) {
  return std::string(place.ends_with(kNullVersion) ? kNullVersion : place);
}

std::string place_after(const std::optional<Version>& newest, int64_t now_ns,
                        std::optional<uint64_t> mark) {
  return place_at(std::max<uint64_t>(newest ? order_of(newest->place) + 1 : 0, now_ns), mark);
}

void check_version_id(std::string_view id) {
  const bool is_place =
      id.size() == 2 * kDigits && id.find_first_not_of("0123456789abcdef") == std::string::npos;
  if (!is_place && id != kNullVersion)
    throw invalid_argument("The version id is not one of this gateway's.");
}

Object object_of(Version version, const std::optional<std::string>& record) {
  return {.inode = version.inode,
          .record = record ? Record::of(version.inode, record) : Record(),
          .path = "/" + version.key,
          .place = std::move(version.place),
          .kept = version.inode.id,
          .is_latest = false,
          .is_marker = !record && version.inode.size == 0};
}

Object read_version(Scope& scope, Version version) {
  const std::optional<std::string> record =
      read_attribute(scope, version.inode.id, kRecordAttribute);
  return object_of(std::move(version), record);
}

std::optional<Version> kept_as(Scope& scope, std::string_view key, std::string_view id) {
  if (!Key::parse(key)) return std::nullopt;
  return id == kNullVersion ? version_by_size(scope, key, kDigits + kNullVersion.size())
                            : version_at(scope, key, id);
}

std::optional<Object> latest_of(std::optional<Object> newest, std::optional<Object> file) {
  if (!newest) {
    if (file) file->place = place_at(0, std::nullopt);
    return file;
  }
  const uint64_t next = order_of(newest->place) + 1;
  if (!file) {
    newest->is_latest = true;
    if (newest->is_marker) return newest;
    return Object{.inode = {.uid = newest->inode.uid, .modified = newest->inode.modified},
                  .place = place_at(next, kLostFile),
                  .is_marker = true};
  }
  if (!file->is_link && file->record.kept_inode == newest->kept) {
    file->place = newest->place;
    file->kept = newest->kept;
    file->record.lock = newest->record.lock;
  } else {
    file->place = place_at(next, file->is_link ? kLink : derive(0, version_of(file->inode)));
  }
  return file;
}

bool may_reach(const User& user, const Inode& root, const Object& version) {
  return user.owns(root) || user.owns(version.inode);
}

void check_reach(Scope& scope, const User& user, const Object& version) {
  if (!may_reach(user, named_inode(scope, kRoot), version))
    throw access_denied("Only its owner, or the bucket's, may do this with a version.");
}

Fault no_such_version() { return {404, "NoSuchVersion", "The key has no such version."}; }

Fault met_marker(const Object& marker, bool by_id) {
  return (by_id ? Fault(405, "MethodNotAllowed", "The version is a delete marker.") : no_such_key())
      .with_marker(id_of(marker.place));
}

Object find_version(Scope& scope, const gateway::Caller& caller, const Target& target) {
  const std::string* id = target.find("versionId");
  std::optional<Object> found = look_up_object(scope, caller, target.key);
  if (id != nullptr) check_version_id(*id);
  if (id != nullptr || !found || !found->record.kept.empty())
    found = latest_of(read_newest(scope, target.key), std::move(found));
  if (id != nullptr && (!found || id_of(found->place) != *id)) {
    std::optional<Version> kept = kept_as(scope, target.key, *id);
    if (!kept) throw no_such_version();
    found = read_version(scope, std::move(*kept));
    check_reach(scope, caller.user, *found);
  }
  if (!found) throw no_such_key();
  if (found->is_marker) throw met_marker(*found, id != nullptr);
  if (found->is_latest) check_access(caller.user, found->inode, kMayRead);
  if (id == nullptr && found->kept == 0) found->place.clear();
  return std::move(*found);
}

void add_new_version_id(Reply& reply, const Record& record) {
  if (!record.kept.empty() && id_of(record.kept) != kNullVersion)
    reply.headers.emplace_back("x-amz-version-id", record.kept);
}

void add_version_id(Reply& reply, const Object& object, std::string_view header) {
  if (!object.place.empty()) reply.headers.emplace_back(header, id_of(object.place));
}

}  // namespace headrace::s3_gateway
