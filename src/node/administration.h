// Changes to tenants, rules and members. Arguments and results are the API's JSON.
#pragma once

#include "node/catalog.h"

namespace headrace::node {

// The result has the new keys.
Json add_tenant(const Catalog& catalog, const std::string& name, const Field& settings);
// With `is_rekeyed`, the tenant gets new keys, and the result has them.
Json change_tenant(const Catalog& catalog, const std::string& name, const Field& settings,
                   bool is_rekeyed);
// Its intents end.
void remove_tenant(const Catalog& catalog, const std::string& name);
Json list_tenants(const Catalog& catalog);

// Gives a cluster that has no administrator one with this key. False if it has others instead.
bool add_first_administrator(const Catalog& catalog, const cluster::Key& key);

Json add_rule(const Catalog& catalog, const Field& rule);
void remove_rule(const Catalog& catalog, const Field& rule);
Json list_rules(const Catalog& catalog);

// The node hands its blocks over, and then exits.
void drain_node(const Catalog& catalog, const std::string& id);

}  // namespace headrace::node
