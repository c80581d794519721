// The media sources of the live plans. These, under their contracts, are all that a node decodes.
#pragma once

#include "cluster/decode_request.h"
#include "loader/media/decoding.h"
#include "node/reads.h"

namespace headrace::node {

// Thread-safe.
class PlannedMedia {
 public:
  explicit PlannedMedia(Site& site) : site_(site) {}

  // None unless a plan of the tenant has the source. It may wait for an origin. Throws kDenied for
  // what the tenant may not read here, and kUsage for what is not an item.
  std::optional<Decoding> find(const Asker& asker, const cluster::DecodeRequest& request);

  // Closes those whose plans have ended.
  void sweep();

 private:
  struct Entry;
  struct Planned;

  std::shared_ptr<Entry> entry_of(const Asker& asker, const std::string& source);

  Site& site_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Planned>> plans_;  // By intent.
};

}  // namespace headrace::node
