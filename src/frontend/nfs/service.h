// From a record to its reply, for both programs: MOUNT and NFS.
#pragma once

#include "frontend/nfs/cookies.h"
#include "frontend/nfs/doors.h"
#include "frontend/nfs/drafts.h"
#include "frontend/nfs/records.h"
#include "frontend/nfs/replays.h"

namespace headrace::nfs {

// Thread-safe. The gateway must be stopped before it is dropped.
class Service {
 public:
  Service(gateway::Gateway& gateway, const ListenAddress& address);

  bool knows(const Peer& peer) const { return doors_.knows(peer); }

  // It does not wait. Any thread may call `answer`, once. Throws if the record is no call.
  void handle(const Peer& peer, Record record, Answer answer);

 private:
  struct Call;
  struct Procedure;

  void start(const std::shared_ptr<const Call>& call, const Procedure& procedure, Answer answer);
  // Sets the status too.
  RpcReply carry_out(const Call& call, const Procedure& procedure, uint32_t& status);
  std::string run_mount(const Call& call);

  gateway::Gateway& gateway_;
  Doors doors_;
  Cookies cookies_;
  Replays replays_;
  Drafts drafts_;
  // A file's writes run one at a time and in their order, so that they make few extents.
  FairWorkers writers_{32, 1};
};

}  // namespace headrace::nfs
