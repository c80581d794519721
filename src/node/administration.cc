#include "node/administration.h"

#include <openssl/rand.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "store/s3/encoding.h"

namespace headrace::node {
namespace {

constexpr size_t kShortestSecret = 8;

std::string random_hex(size_t bytes) {
  std::string raw(bytes, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(raw.data()), static_cast<int>(bytes)) != 1)
    throw Error(Code::kIo, "the system has no randomness for a key");
  return s3::to_hex(raw);
}

cluster::Key new_key() { return {"HR" + random_hex(9), random_hex(20)}; }

std::vector<Tenant> all_tenants(db::Transaction& t) {
  std::vector<Tenant> tenants;
  for (const db::Row& row :
       t.query("SELECT name, access_key, secret_key, settings FROM tenants ORDER BY name")) {
    tenants.push_back({row.text(0), {row.text(1), row.text(2)}});
    apply_settings(parse_stored(row.text(3)), tenants.back());
  }
  return tenants;
}

Tenant find_tenant(db::Transaction& t, const std::string& name) {
  const std::vector<Tenant> tenants = all_tenants(t);
  const auto found = std::ranges::find(tenants, name, &Tenant::name);
  if (found == tenants.end()) throw Error(Code::kNotFound, "there is no tenant {}", quote(name));
  return *found;
}

void store(db::Transaction& t, const Tenant& tenant) {
  Tenant read_back;  // Every node must be able to.
  apply_settings(Field::adopt(as_json(tenant), "the tenant", Code::kUsage), read_back);
  t.execute(R"(INSERT INTO tenants VALUES ($1, $2, $3, $4) ON CONFLICT (name)
               DO UPDATE SET access_key = $2, secret_key = $3, settings = $4)",
            {tenant.name, tenant.key.access, tenant.key.secret, dump_json(as_json(tenant))});
}

// With none, nodes on loopback would be open to all again.
void check_administrator_remains(db::Transaction& t, const Tenant& before) {
  if (before.is_admin && std::ranges::none_of(all_tenants(t), &Tenant::is_admin))
    throw Error(Code::kDenied, "{} is the last administrator", quote(before.name));
}

Json describe(const Tenant& tenant, bool with_secret) {
  Json result = as_json(tenant);
  result["name"] = tenant.name;
  result["access_key"] = tenant.key.access;
  if (with_secret) result["secret_key"] = tenant.key.secret;
  return result;
}

}  // namespace

Json add_tenant(const Catalog& catalog, const std::string& name, const Field& settings) {
  const auto admin = settings.find("admin");
  Tenant tenant = admin && admin->boolean() ? administrator(name) : Tenant{name};
  check_plain_name("a tenant's name", name);
  tenant.key = new_key();
  apply_settings(settings, tenant);
  catalog.decide([&](db::Transaction& t) {
    if (name == kOperator || !t.query("SELECT 1 FROM tenants WHERE name = $1", {name}).empty()) {
      throw Error(Code::kExists, "there is a tenant {} already", quote(name))
          .with_hint("`headrace tenant set` changes one");
    }
    store(t, tenant);
  });
  return describe(tenant, true);
}

Json change_tenant(const Catalog& catalog, const std::string& name, const Field& settings,
                   bool is_rekeyed) {
  Tenant tenant;
  catalog.decide([&](db::Transaction& t) {
    const Tenant before = tenant = find_tenant(t, name);
    apply_settings(settings, tenant);
    if (is_rekeyed) tenant.key = new_key();
    store(t, tenant);
    check_administrator_remains(t, before);
  });
  return describe(tenant, is_rekeyed);
}

void remove_tenant(const Catalog& catalog, const std::string& name) {
  catalog.decide([&](db::Transaction& t) {
    const Tenant before = find_tenant(t, name);
    t.execute("DELETE FROM tenants WHERE name = $1", {name});
    check_administrator_remains(t, before);
    t.execute(R"(UPDATE intents SET state = 'cancelled', problem = 'its tenant was removed',
                 ended_ms = $2, files = '' WHERE tenant = $1 AND ended_ms = 0)",
              {name, t.now_ms()});
    t.execute("UPDATE channels SET tenant = $2 WHERE tenant = $1", {name, kOperator});
  });
}

Json list_tenants(const Catalog& catalog) {
  std::vector<Tenant> tenants;
  catalog.read([&](db::Transaction& t) { tenants = all_tenants(t); });
  Json rows = Json::array();
  for (const Tenant& tenant : tenants) rows.push_back(describe(tenant, false));
  return rows;
}

bool add_first_administrator(const Catalog& catalog, const cluster::Key& key) {
  check_plain_name("HEADRACE_ACCESS_KEY", key.access);
  if (key.secret.size() < kShortestSecret)
    throw Error(Code::kUsage, "HEADRACE_SECRET_KEY must have at least {} characters",
                kShortestSecret);
  bool is_known = true;
  catalog.decide([&](db::Transaction& t) {
    const std::vector<Tenant> tenants = all_tenants(t);
    const auto own =
        std::ranges::find(tenants, key.access, [](auto& one) { return one.key.access; });
    if (own != tenants.end() || std::ranges::any_of(tenants, &Tenant::is_admin)) {
      is_known = own != tenants.end() && own->is_admin && own->key.secret == key.secret;
      return;
    }
    const bool is_taken = std::ranges::count(tenants, "admin", &Tenant::name) > 0;
    Tenant first = administrator(is_taken ? "admin-" + random_hex(2) : "admin");
    first.key = key;
    store(t, first);
  });
  return is_known;
}

Json add_rule(const Catalog& catalog, const Field& rule) {
  rule.allow_only({"prefix", "zone"});
  const std::string prefix = read_prefix(rule["prefix"]);
  const std::string zone = read_plain_name(rule["zone"]);
  catalog.decide([&](db::Transaction& t) {
    t.execute("INSERT INTO rules VALUES ($1, $2) ON CONFLICT (prefix) DO UPDATE SET zone = $2",
              {prefix, zone});
  });
  return {{"prefix", prefix}, {"zone", zone}};
}

void remove_rule(const Catalog& catalog, const Field& rule) {
  const std::string prefix = read_prefix(rule["prefix"]);
  catalog.decide([&](db::Transaction& t) {
    if (t.execute("DELETE FROM rules WHERE prefix = $1", {prefix}) == 0)
      throw Error(Code::kNotFound, "{}: has no rule", printable(prefix));
  });
}

Json list_rules(const Catalog& catalog) {
  db::Rows found;
  catalog.read([&](db::Transaction& t) {
    found = t.query("SELECT prefix, zone FROM rules ORDER BY prefix");
  });
  Json rows = Json::array();
  for (const db::Row& row : found) rows.push_back({{"prefix", row.text(0)}, {"zone", row.text(1)}});
  return rows;
}

void drain_node(const Catalog& catalog, const std::string& id) {
  catalog.decide([&](db::Transaction& t) {
    if (!is_plain_name(id) || t.execute("UPDATE nodes SET draining = 1 WHERE id = $1", {id}) == 0) {
      throw Error(Code::kNotFound, "there is no node {}", quote(id))
          .with_hint("`headrace status` lists them");
    }
  });
}

}  // namespace headrace::node
