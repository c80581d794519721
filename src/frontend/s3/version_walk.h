// The versions of many keys: the tree's objects merged with those that are kept.
#pragma once

#include "frontend/s3/key_walk.h"
#include "frontend/s3/paging.h"

namespace headrace::s3_gateway {

// One more than a page, if there are so many, after that version of `key`. With no `id`, all of
// that key's are passed. `objects` are the tree's objects and common prefixes after `key`, as many.
std::vector<Listed> merge_versions(volume::Scope& scope, const gateway::Caller& caller,
                                   const Paging& paging, const std::string& key,
                                   std::string_view id, std::vector<Listed> objects);

}  // namespace headrace::s3_gateway
