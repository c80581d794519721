// Keeps a folder at a channel's live release. docs/rollout.md is the manual.
#pragma once

#include "cluster/client.h"
#include "store/place.h"

namespace headrace::cluster {

struct FollowOptions {
  std::string channel;
  std::string into;
  std::string name;   // By default the host's, and a hash of the folder.
  size_t spare = 1;   // Earlier releases that stay on the disk.
  bool once = false;  // Return when the folder has the newest release.
};

struct FollowEvents {
  // After the link has changed, and once at the start. If it throws, it is called again later. It
  // is interrupted if it lasts into a later release.
  std::function<void(uint64_t release, const std::string& path)> switched;
  std::function<void(const std::string&)> note;
};

// Until the thread is interrupted. The events come on the caller's thread. `opener` has no cluster.
void follow(const std::shared_ptr<Client>& client, const Opener& opener,
            const FollowOptions& options, const FollowEvents& events);

}  // namespace headrace::cluster
