// What a node last read in the catalog. It answers from this, so a catalog that is down stops only
// changes.
#pragma once

#include "cluster/view.h"
#include "node/tenant.h"

namespace headrace::node {

using Files = std::vector<ObjectVersion>;  // Sorted.

enum class IntentState : std::uint8_t {
  kWaiting,  // For more of a checkpoint to be written.
  kRunning,
  kStalled,
  kReady,
  kPartial,  // All that can be had is there.
  // Those from here on have ended.
  kDone,
  kCancelled,
  kExpired,
  kFailed,
};

std::string_view name_of(IntentState state);
IntentState intent_state_named(std::string_view name);

struct IntentRecord {
  std::string id;
  std::string tenant;
  std::string place;  // Of a plan, that of one source.
  int64_t created_ms = 0;
  int64_t expires_ms = 0;
  std::shared_ptr<const Intent> intent;  // With its zones and copies settled.
  IntentState state = IntentState::kRunning;
  std::string stamp;  // That which the state was judged under.
  RunPace pace;

  uint64_t revision = 0;  // Of the files.
  bool is_sealed = true;  // No more will come.
  uint64_t bytes = 0;
  std::shared_ptr<const Files> files;

  // Reports count only if they were made for the same nodes and files.
  std::string stamp_under(const cluster::View& view) const;
  bool is_in(std::string_view zone) const;
  const ObjectVersion* find(std::string_view file) const;
};

struct ReleaseRecord {
  uint64_t number = 0;  // 0 for none.
  std::string place;
  std::string intent;
  bool is_announced = false;
  int64_t live_ms = 0;  // When the followers switch.
};

struct ChannelRecord {
  std::string tenant;
  ReleaseRecord live;
  ReleaseRecord next;
};

// What one node is fetching from origins and other zones.
struct Traffic {
  std::map<std::string, std::map<std::string, double>> rates;  // By path and tenant.
  bool has_queue = false;
};

struct Snapshot {
  int64_t now_ms = 0;  // By the catalog's clock.
  Clock::time_point taken_at = Clock::now();
  // False soon after the catalog was out of reach, when others' silence means nothing.
  bool is_steady = true;
  std::shared_ptr<const cluster::View> view;
  std::map<std::string, std::shared_ptr<const Tenant>, std::less<>> tenants;
  std::map<std::string, std::shared_ptr<const Tenant>, std::less<>> keys;  // By access key.
  std::map<std::string, Traffic> traffic;  // By node of this zone, or of a sample of it.
  bool has_administrator = false;
  std::vector<Rule> rules;
  std::map<std::string, std::shared_ptr<const IntentRecord>, std::less<>> intents;  // Live ones.
  std::map<std::string, ChannelRecord, std::less<>> channels;

  // The node has missed many readings of the catalog.
  bool is_old(Clock::time_point now = Clock::now()) const {
    return now - taken_at > std::chrono::seconds(5);
  }
  // Throws kDenied.
  const std::shared_ptr<const Tenant>& tenant(std::string_view name) const;
  const Rule* rule_against(std::string_view place, std::string_view zone) const;
  // Throws kDenied if there is one.
  void check_zone(std::string_view place, std::string_view zone) const;
  // The most that an intent asks for.
  uint32_t copies_of(std::string_view place, std::string_view zone) const;
};

// Whoever holds the catalog, or calls a node that has no keys.
inline constexpr std::string_view kOperator = "operator";

}  // namespace headrace::node
