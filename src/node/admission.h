// Decides whether a tenant may have what an intent asks for. Every refusal says why.
#pragma once

#include "node/site.h"

namespace headrace::node {

struct Admitted {
  Intent intent;  // With its zones and copies settled.
  std::string summary;
  Files files;
  std::map<std::string, ObjectVersion> listed;  // The same, by their keys before links.
  uint64_t bytes = 0;
  uint64_t step = 0;
};

// Lists the origin, and checks all but the quotas that other intents count toward.
Admitted admit(const Site& site, const Tenant& tenant, Intent given);

// For files that an intent has gained. Throws kDenied.
void check_files(const Site& site, const Tenant& tenant, const Intent& intent, const Files& files);

void check_intent_count(const Tenant& tenant, uint64_t count);

// Inside the decision that stores it, as `id`.
void check_quotas(db::Transaction& t, const Site& site, const Tenant& tenant, const std::string& id,
                  const Intent& intent, uint64_t bytes, const Files& files);

// Equal for intents that have the same files.
std::string content_of(const Files& files);

// Of each block in one zone. 0 if it is not cached there.
uint64_t copies_in(const cluster::View& view, const Intent& intent, const std::string& zone);

bool is_included(const Intent& intent, std::string_view key);

}  // namespace headrace::node
