// Puts the host cache in front of remote stores.
#pragma once

#include "cache/host_cache.h"
#include "store/place.h"

namespace headrace {

// Its remote places read through one cache; local ones are never copied, or evicted. Nothing is
// made on the disk before the first remote read. Throws kUsage for a wrong setting.
Opener with_cache(Opener opener, const CacheSettings& settings);
Opener with_cache(Opener opener, std::shared_ptr<HostCache> cache);

// Null if the place is not read through one.
std::shared_ptr<HostCache> cache_of(const Place& place);

}  // namespace headrace
