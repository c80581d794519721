#include "node/tenant.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cluster/prefix.h"
#include "store/links.h"
#include "store/s3/encoding.h"

namespace headrace::node {
namespace {

constexpr size_t kMostGrants = 1024;
constexpr size_t kMostGroups = 1024;

bool any_covers(const std::vector<std::string>& prefixes, std::string_view place) {
  return std::ranges::any_of(
      prefixes, [place](const std::string& prefix) { return cluster::covers(prefix, place); });
}

bool needs_gateway(const Tenant& tenant, std::string_view place) {
  return tenant.user && !tenant.user->is_root() && is_in_volume(place);
}

Error no_grant(const Tenant& tenant, std::string_view verb, std::string_view place) {
  if (needs_gateway(tenant, place)) {
    return Error(Code::kDenied,
                 "{}: the tenant {} has a user, whose permissions only gateways check",
                 printable(place), quote(tenant.name))
        .with_hint(
            "reach the volume over S3 or WebHDFS, or with the key of a tenant that has none");
  }
  return Error(Code::kDenied, "{}: the tenant {} has no grant to {} it", printable(place),
               quote(tenant.name), verb)
      .with_hint(fmt::format("an administrator can give one: `headrace tenant set {} --{} PREFIX`",
                             tenant.name, verb));
}

std::vector<std::string> read_grants(const Field& field) {
  std::vector<std::string> prefixes;
  for (const Field& element : field.elements()) prefixes.push_back(read_prefix(element));
  if (prefixes.size() > kMostGrants) throw field.complaint("may have at most 1,024 prefixes");
  return prefixes;
}

uint64_t read_limit(const Field& field) {
  return field.is_text() && lower_case(field.text()) == "none" ? kNever : field.size();
}

std::optional<double> read_cores(const Field& field) {
  if (field.is_text() && lower_case(field.text()) == "none") return std::nullopt;
  if (field.number() < 0 || field.number() > 1024)
    throw field.complaint("must be from 0 to 1024 cores");
  return field.number();
}

std::optional<volume::User> read_user(const Field& field) {
  std::string_view rest = field.text();
  if (lower_case(rest) == "none") return std::nullopt;
  std::vector<uint32_t> ids;
  for (char mark = ':'; ids.size() < kMostGroups; mark = ',') {
    const size_t end = rest.find(mark);
    const auto id = s3::parse_number(s3::trimmed(rest.substr(0, end)));
    if (!id || *id >= UINT32_MAX || (mark == ':' && end == std::string_view::npos)) break;
    ids.push_back(static_cast<uint32_t>(*id));
    if (end == std::string_view::npos)
      return volume::User{ids[0], ids[1], {ids.begin() + 2, ids.end()}};
    rest.remove_prefix(end + 1);
  }
  throw field.complaint(
      fmt::format("must be numbers, as in 1000:100 or with more groups 1000:100,27,44; not {}",
                  quote(field.text())));
}

Json user_as_json(const std::optional<volume::User>& user) {
  if (!user) return {};
  std::string text = fmt::format("{}:{}", user->uid, user->gid);
  for (const uint32_t group : user->groups) text += fmt::format(",{}", group);
  return text;
}

}  // namespace

bool Tenant::may_read(std::string_view place) const {
  return (is_admin || any_covers(read, place)) && !needs_gateway(*this, place);
}

void Tenant::check_read(std::string_view place) const {
  if (!may_read(place)) throw no_grant(*this, "read", place);
}

void Tenant::check_write(std::string_view place) const {
  if ((!is_admin && !any_covers(write, place)) || needs_gateway(*this, place))
    throw no_grant(*this, "write", place);
}

void Tenant::check_admin(std::string_view action) const {
  if (!is_admin)
    throw Error(Code::kDenied, "only an administrator may {}, and {} is none", action, quote(name));
}

Tenant administrator(std::string name) {
  return {.name = std::move(name),
          .is_admin = true,
          .copies = kMostCopies,
          .priority = Priority::kUrgent,
          .intents = 4096};
}

Json as_json(const Tenant& tenant) {
  const auto limit = [](uint64_t value) { return value == kNever ? Json() : Json(value); };
  return {{"admin", tenant.is_admin},
          {"read", tenant.read},
          {"write", tenant.write},
          {"user", user_as_json(tenant.user)},
          {"share", tenant.share},
          {"cache", limit(tenant.cache_bytes)},
          {"copies", tenant.copies},
          {"priority", name_of(tenant.priority)},
          {"bandwidth", limit(tenant.bandwidth)},
          {"cpu", tenant.cpu ? Json(*tenant.cpu) : Json()},
          {"intents", tenant.intents}};
}

void apply_settings(const Field& root, Tenant& tenant) {
  root.allow_only({"admin", "read", "write", "share", "cache", "copies", "priority", "bandwidth",
                   "intents", "cpu", "user"});
  if (const auto user = root.find("user")) tenant.user = read_user(*user);
  if (const auto admin = root.find("admin")) tenant.is_admin = admin->boolean();
  if (const auto read = root.find("read")) tenant.read = read_grants(*read);
  if (const auto write = root.find("write")) tenant.write = read_grants(*write);
  if (const auto share = root.find("share")) {
    tenant.share = share->number();
    if (tenant.share < 0.001 || tenant.share > 1000)
      throw share->complaint("must be from 0.001 to 1000");
  }
  if (const auto cache = root.find("cache")) tenant.cache_bytes = read_limit(*cache);
  if (const auto copies = root.find("copies"))
    tenant.copies = static_cast<uint32_t>(copies->integer(1, kMostCopies));
  if (const auto priority = root.find("priority")) tenant.priority = read_priority(*priority);
  if (const auto rate = root.find("bandwidth")) tenant.bandwidth = read_limit(*rate);
  if (const auto intents = root.find("intents")) tenant.intents = intents->integer(0, 4096);
  if (const auto cpu = root.find("cpu")) tenant.cpu = read_cores(*cpu);
}

std::string read_prefix(const Field& field) {
  const cluster::Typed typed = cluster::split_typed(field.text());
  std::string_view key = typed.key;
  while (key.size() > 1 && key.ends_with('/')) key.remove_suffix(1);
  std::string prefix = fmt::format("{}{}", key, typed.query);
  if (!cluster::is_clean(prefix) || prefix.size() > 4096 || key.ends_with('*') ||
      cluster::split_typed(key).key != key) {
    throw field.complaint(fmt::format(
        "must be a folder's absolute path or URL, with no '.', '..' or '*' in it, not {}",
        quote(field.text())));
  }
  return prefix;
}

}  // namespace headrace::node
