// Which export, if any, lets a client in: by a path at the mount, and by a handle ever after.
#pragma once

#include "frontend/gateway/gateway.h"
#include "frontend/nfs/exports.h"
#include "frontend/nfs/handle.h"

namespace headrace::nfs {

// Thread-safe. Its refusals are EACCES, or ESTALE for a handle of what has gone.
class Doors {
 public:
  // With no export, a node that has no key offers all to its own host. Throws kUsage.
  Doors(gateway::Gateway& gateway, const ListenAddress& address);

  // It does not wait.
  bool knows(const Peer& peer) const;

  // The paths that it may mount, each with its network.
  std::map<std::string, std::string> offers_to(const Peer& peer) const;
  // Returns the handle of an exported directory, or of one in it.
  std::string mount(const Peer& peer, std::string_view path);

  using Work = std::function<void(const gateway::Open&, const Export&, const Handle&)>;
  void enter(const Peer& peer, std::string_view handle, const Work& work);

 private:
  const Export& choose(const Peer& peer, std::string_view volume,
                       const std::function<bool(const Export&)>& fits) const;
  std::string volume_of(uint64_t key);

  gateway::Gateway& gateway_;
  bool is_by_default_;
  std::vector<Export> exports_;
  std::mutex mutex_;
  std::map<uint64_t, std::string> names_;  // Of volumes, by their keys.
};

}  // namespace headrace::nfs
