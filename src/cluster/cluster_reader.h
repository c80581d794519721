// Reads one version of an object from the nodes that have its blocks. If they fail, it reads the
// origin.
#pragma once

#include "cluster/client.h"
#include "store/place.h"

namespace headrace::cluster {

struct Served {
  ObjectInfo info;    // As the caller names it.
  std::string place;  // As the nodes do.
  uint32_t copies = 1;
  std::function<std::shared_ptr<Reader>()> open_direct;
};

std::shared_ptr<Reader> make_reader(std::shared_ptr<Client> client, Served served);

// A version that an intent or a release has recorded. The origin is not asked if nodes have it.
std::shared_ptr<Reader> open_recorded(std::shared_ptr<Client> client, Opener origins,
                                      const ObjectVersion& object);

// Of a whole object, from the checksums that the nodes keep. No bytes move to the caller.
uint32_t crc32c_by_nodes(Client& client, const ObjectVersion& object);

}  // namespace headrace::cluster
