#include "frontend/webhdfs/people.h"

#include <grp.h>
#include <pwd.h>

#include "base/text.h"
#include "frontend/webhdfs/call.h"
#include "store/s3/encoding.h"

namespace headrace::hdfs_gateway {
namespace {

constexpr size_t kMostRecordBytes = kMiB;

// One field of what a function like getpwuid_r finds.
template <typename Result, typename Record, typename Key, typename Field>
std::optional<Result> ask_host(int (*ask)(Key, Record*, char*, size_t, Record**),
                               std::type_identity_t<Key> key, Field Record::* field) {
  Record record{};
  Record* found = nullptr;
  std::vector<char> room(4 * kKiB);
  while (ask(key, &record, room.data(), room.size(), &found) == ERANGE &&
         room.size() < kMostRecordBytes)
    room.resize(room.size() * 4);
  return found == nullptr ? std::nullopt : std::optional<Result>(record.*field);
}

uint32_t number_of(const std::optional<uint32_t>& known, std::string_view kind,
                   const std::string& name) {
  const uint64_t number = known ? *known : s3::parse_number(name).value_or(kNever);
  if (number >= UINT32_MAX || name.find('\0') != std::string::npos)
    throw Fault(Thrown::kIllegalArgument, "The gateway knows no {} {}. Give a number.", kind,
                quote(name));
  return static_cast<uint32_t>(number);
}

}  // namespace

const std::string& People::user(uint32_t uid) {
  std::string& name = users_[uid];
  if (!name.empty()) return name;
  for (const auto& [tenant_name, tenant] : known_.tenants) {
    const std::optional<volume::User>& own = tenant->user;
    if (own && own->uid == uid) return name = json_text(tenant_name);
  }
  return name = json_text(ask_host<std::string>(::getpwuid_r, uid, &passwd::pw_name)
                              .value_or(std::to_string(uid)));
}

const std::string& People::group(uint32_t gid) {
  std::string& name = groups_[gid];
  if (name.empty())
    name = json_text(
        ask_host<std::string>(::getgrgid_r, gid, &::group::gr_name).value_or(std::to_string(gid)));
  return name;
}

uint32_t People::uid_of(const std::string& name) const {
  if (const auto found = known_.tenants.find(name); found != known_.tenants.end())
    return found->second->user.value_or(volume::User::own()).uid;
  return number_of(ask_host<uint32_t>(::getpwnam_r, name.c_str(), &passwd::pw_uid), "user", name);
}

uint32_t People::gid_of(const std::string& name) {
  return number_of(ask_host<uint32_t>(::getgrnam_r, name.c_str(), &::group::gr_gid), "group", name);
}

}  // namespace headrace::hdfs_gateway
