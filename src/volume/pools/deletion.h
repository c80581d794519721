// Deletes files in members.
#pragma once

#include "volume/survey.h"

namespace headrace::volume {

// Of those that `orphans_among` has found, the ones that are still so. It leaves those whose object
// lacks any shard that its row names: after a move that the catalog has forgotten, or the loss of
// a member, they may be all that is left of it.
std::vector<Stored> confirm_orphans(const Members& members, std::span<const Stored> found,
                                    const std::set<MemberId>& up);

// Of those on members that are `up`. Returns their bytes. Throws kDenied without the tenure.
uint64_t delete_shards(const Members& members, const std::vector<Stored>& shards,
                       const std::set<MemberId>& up);

// Of a member that has no shards: its marks and folders.
void clear_member(const Place& folder);

}  // namespace headrace::volume
