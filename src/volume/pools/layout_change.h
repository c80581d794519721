// From one layout to the next. No change loses a byte: what is left out drains.
#pragma once

#include "store/place.h"
#include "volume/pools/layout_text.h"

namespace headrace::volume {

// These throw kUsage, also for a layout that cannot survive what it claims.
// `before` is empty for a new volume.
Layout with_wishes(const Layout& before, Wishes wishes, const Opener& opener);
Layout with_member(const Layout& before, const std::string& pool, MemberSpec member,
                   const Opener& opener);
Layout with_state(const Layout& before, const std::string& place, MemberState state,
                  const Opener& opener);

// For pools that have been moved or copied: each member gets the place at its position.
Layout with_places(Layout before, const std::vector<PoolSpec>& pools, const Opener& opener);

// So that it means the same from any working directory.
std::string spelled_place(const std::string& typed, const Opener& opener);

}  // namespace headrace::volume
