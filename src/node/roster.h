// The nodes' rows in the catalog, at a cost that stays low with thousands of them.
//
// Every node reads the catalog twice a second, so none can read every other's row. Each row has a
// mark, and a reading takes only the sum of the living ones' marks. When that changes, it takes the
// marks, and then the rows that are new to it. Of its zone's traffic it takes a fixed sample.
#pragma once

#include "db/database.h"
#include "node/snapshot.h"

namespace headrace::node {

inline constexpr Duration kBetweenReadings = std::chrono::milliseconds(500);

// The same, until the cluster as a whole makes a thousand a second.
Duration between_heartbeats(size_t nodes, Duration dead_after);

// Clears what an earlier process said under this id, or at this address.
void enlist(db::Transaction& t, const cluster::Member& self);
void write_heartbeat(db::Transaction& t, const cluster::Member& self, const std::string& stats,
                     const Traffic& traffic);

// The marks of the nodes whose traffic one reads: those that leave this `remainder`.
struct Sample {
  int64_t divisor = 1;
  int64_t remainder = 0;
};
Sample sample_for(const cluster::Member& self, const cluster::View* view);
Traffic decode_traffic(const std::string& text);

// The view of the nodes that were seen from `since_ms` on, whose marks have this `sum`. It is the
// `old` one if that has not changed. Unless it `is_steady`, the silent ones of that stay.
std::shared_ptr<const cluster::View> read_view(db::Transaction& t,
                                               const std::shared_ptr<const cluster::View>& old,
                                               int64_t sum, int64_t since_ms, bool is_steady);

}  // namespace headrace::node
