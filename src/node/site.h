// What all the parts of one node share. It runs nothing of its own.
#pragma once

#include "cache/block_cache.h"
#include "cluster/client.h"
#include "node/cache_folder.h"
#include "node/catalog.h"
#include "node/origins.h"
#include "node/outlook.h"
#include "node/shares.h"

namespace headrace::node {

struct Counters {
  std::atomic<uint64_t> served_bytes{0};  // To clients.
  std::atomic<uint64_t> hit_bytes{0};     // Those of them that were here already.
  std::atomic<uint64_t> origin_bytes{0};
  std::atomic<uint64_t> peer_bytes{0};        // From nodes of this zone.
  std::atomic<uint64_t> cross_zone_bytes{0};  // From nodes or origins in others.
  std::atomic<uint64_t> handed_over_bytes{0};
  std::atomic<uint64_t> spread_reads{0};
  std::atomic<uint64_t> preempted_fetches{0};
  std::atomic<uint64_t> failed_fetches{0};
  std::atomic<uint64_t> refusals{0};
  std::atomic<uint64_t> decoded_items{0};
  std::atomic<uint64_t> decoded_bytes{0};
  std::atomic<uint64_t> decode_microseconds{0};
  std::atomic<uint64_t> declined_decodes{0};
  std::atomic<uint64_t> failed_decodes{0};
  std::atomic<uint64_t> decode_held_bytes{0};
  std::atomic<uint64_t> s3_requests{0};
  std::atomic<uint64_t> webhdfs_requests{0};
  std::atomic<uint64_t> nfs_requests{0};
  std::atomic<uint64_t> gateway_received_bytes{0};
  std::atomic<uint64_t> gateway_sent_bytes{0};
};

// Thread-safe.
class Site {
 public:
  // `url` is where others find this node.
  Site(Options given, const Url& url, const Opener& opener);

  std::shared_ptr<const Snapshot> snapshot() const;
  // Reads the catalog, unless that was done `within` this time, and calls `on_change`. Throws kIo.
  void refresh(Duration within = {});
  // After a change to the catalog: the same, and others are told to. It never throws kIo.
  void announce();
  // Empty if the last try worked.
  std::string catalog_problem() const;

  // Throws unless the tenant may have the place's bytes from this node, for a reader in `zone`.
  void check_read(const Snapshot& known, const Tenant& tenant, const std::string& place,
                  const std::string& zone = "") const;
  // The origins as a tenant may read them: directly, or through this zone's nodes.
  Opener origins_for(const std::string& tenant, uint64_t most_listed = kNever) const;
  std::shared_ptr<cluster::Client> client_for(const std::string& tenant) const;

  uint64_t capacity_bytes() const;

  const Options options;
  const Catalog catalog;
  const CacheFolder folder;
  const Origins origins;
  const cluster::Member self;
  const std::shared_ptr<cluster::Caller> caller;
  Outlook outlook;
  Shares shares;
  BlockCache cache;
  Counters counters;

  // Set before any part runs. None of them waits.
  std::function<void()> on_change;
  std::function<void()> tell_others;  // That the catalog has changed.
  std::function<void()> report_soon;

 private:
  void share_out(const Snapshot& fresh);

  std::mutex refreshing_;
  Clock::time_point started_at_;  // Of the last refresh that worked.
  Clock::time_point unsteady_until_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Snapshot> snapshot_ = std::make_shared<const Snapshot>();
  std::string catalog_problem_;
};

}  // namespace headrace::node
