// Which catalog may write and delete in a volume's pools. A file in each member names it.
#pragma once

#include "volume/catalog.h"
#include "volume/pools/layout.h"

namespace headrace::volume {

// For a new volume: checks its pools, and spells their places so that they mean the same anywhere.
void settle_pools(Description& volume, const Opener& opener);

// Where its objects are in one member.
Place folder_of(const Description& volume, const MemberSpec& member, const Opener& opener);

// The file in that folder which holds the tenure, and a line's end.
Place tenure_file(const Place& folder);
// The one that holds the member's id. The first member has none.
Place member_file(const Place& folder);

struct Marks {
  std::optional<std::string> tenure;
  MemberId member = 0;
};

Marks read_marks(const Place& folder);
// Throws kDenied unless they are that member's, and the volume's catalog may change its folder.
void check_marks(const Description& volume, MemberId id, const Place& folder, const Marks& marks);

// Takes the members that have a tenure; or if none has, makes them.
void write_tenure(const Description& volume, const Opener& opener);

// Makes the folders of the members that `before` lacks. Throws kUsage if two are the same place
// under other names, since garbage collection would take the one's files for the other's.
void enlist_members(const Description& volume, const Layout& before, const Layout& after,
                    const Opener& opener);

}  // namespace headrace::volume
