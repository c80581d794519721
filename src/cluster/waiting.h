// Waits for the cluster to do what it was asked. Nodes or a catalog that are down are waited out.
#pragma once

#include "base/process.h"
#include "cluster/client.h"

namespace headrace::cluster {

struct Waiting {
  Progress progress;
  std::function<void(const std::string&)> note;  // Of trouble, once for each kind.
};

// Until it is ready or done. Throws if it ends in any other way. Returns its description.
Field wait_for_intent(Client& client, const std::string& id, const Waiting& waiting);

enum class Until : std::uint8_t { kAnnounced, kLive, kServed };

// kServed is when every follower that was ready has switched. Throws if the release fails or is
// abandoned. Returns its description, with its channel's followers.
Json wait_for_release(Client& client, const std::string& channel, uint64_t number, Until until,
                      const Waiting& waiting);

}  // namespace headrace::cluster
