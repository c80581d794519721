// A copy of a catalog, such as a backup of its database, has the original's tenure, and would take
// the objects that were written since for garbage. So writers count up a number, in the catalog and
// then in the pool. A catalog whose number is behind the pool's is an old copy. Each further server
// of the volume has a number of its own.
#pragma once

#include "volume/pools/members.h"
#include "volume/tenure.h"

namespace headrace::volume {

Place progress_file(const Place& folder);

// For one that has committed objects. False if a server or most members have been left out.
bool mark_progress(const Members& members);

// Which members have answered as themselves, and what is wrong with the others.
struct Presence {
  std::set<MemberId> up;
  std::map<MemberId, Error> failures;
};

// It asks all, and gives each a few seconds.
Presence call_roll(const Members& members, const Layout& layout);

// Throws kDenied unless the catalog has the tenure of most members that have one, and is not an old
// copy. It goes by the layout as last read, and waits for no more than most members.
// A server other than the catalog's may be passed over if it is silent for a moment.
enum class SilentServer : std::uint8_t { kAwait, kPassOver };
void check_ownership(const Members& members, SilentServer silent = SilentServer::kAwait);

// Gives the catalog a new tenure, which shuts out all other copies.
void take_pool(const Catalog& catalog, Description volume, const Opener& opener);

// For rows from an earlier moment. Clients of NFS may hold the ids that have been drawn since, so
// those must not come to name other files.
void skip_ids(const Tables& tables);

}  // namespace headrace::volume
