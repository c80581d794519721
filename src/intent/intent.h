// One record tells storage about the future. It is only advice: wrong, late or refused, it changes
// speed and never bytes. docs/intents.md is the manual.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace headrace {

enum class Priority : std::uint8_t { kBackground, kNormal, kUrgent };

std::string_view name_of(Priority priority);
Priority read_priority(const Field& field);

inline constexpr uint32_t kMostCopies = 4096;
inline constexpr Duration kLongestLease = std::chrono::days(30);
// Of an intent that does not say when it is needed.
inline constexpr Duration kUsualLead = std::chrono::hours(1);

struct Intent {
  enum class Kind : std::uint8_t {
    kFiles,       // Those that `place` stands for now.
    kCheckpoint,  // Those of a checkpoint's folder, as they are written.
    kPlan,        // What a run reads next.
  };

  Kind kind = Kind::kFiles;
  std::string id;  // If the sender chooses it, sending the intent twice makes one.
  std::string place;
  std::vector<std::string> include;  // Only files whose names start with one of these.
  std::vector<std::string> zones;    // By default that of the node which takes it.
  uint32_t copies = 0;               // Of each block in each zone. 0: by `readers`.
  uint32_t readers = 0;              // Of each byte.
  uint32_t gpus = 0;                 // That would wait for it. Admission prices it by them.
  uint32_t replication = 0;          // Of the origin's own files, in place of copies.
  Priority priority = Priority::kNormal;
  Duration ttl = std::chrono::hours(1);
  std::optional<Duration> within;  // When it is needed. A tenant's earliest goes first.

  std::string destination;  // Of a checkpoint: a place for a durable copy.

  std::string state;  // Of a plan: a loader's, as JSON.
  uint64_t end_step = kNever;
  bool is_running = true;  // Or else the run has yet to start, and all its steps are wanted now.
};

std::string_view name_of(Intent::Kind kind);

Json as_json(const Intent& intent);
Intent read_intent(const Field& root);

// A name for a zone, a tenant, a channel or an intent: up to 64 letters, digits, '-', '_' and '.'.
bool is_plain_name(std::string_view text);
const std::string& read_plain_name(const Field& field);
// Throws kUsage.
const std::string& check_plain_name(std::string_view what, const std::string& text);

// Where a plan's run has got to.
struct RunPace {
  uint64_t step = 0;
  double steps_per_second = 0;
};

// Thread-safe. A refusal throws kDenied, and a cluster that cannot be reached kIo.
class IntentSink {
 public:
  virtual ~IntentSink() = default;

  // Returns its id.
  virtual std::string submit(const Intent& intent) = 0;
  // Starts the lease again. Throws kNotFound if it has run out, and kState if it was ended.
  virtual void renew(const std::string& id, std::optional<RunPace> pace) = 0;
  virtual void cancel(const std::string& id) = 0;
  // The live intents that keep a job's saves in `place` cached, oldest first. Durable copies are
  // not among them.
  virtual std::vector<std::string> cached_saves(const std::string& /*place*/) { return {}; }
};

}  // namespace headrace
