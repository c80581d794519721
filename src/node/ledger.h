// Intents in the catalog: their leases, their progress and their accounts. Any node may do any of
// this, and doing it twice does no harm. Results are the API's JSON.
#pragma once

#include "node/admission.h"
#include "node/scheduler.h"

namespace headrace::node {

Json submit_intent(Site& site, const Tenant& tenant, const Intent& intent);
// Inside a decision. With `is_leased` false it lasts until it is ended. Returns its id.
std::string insert_intent(db::Transaction& t, const Site& site, const Tenant& tenant,
                          const Admitted& admitted, bool is_leased);

// A tenant sees only its own. To others they do not exist.
Json describe_intent(const Site& site, const Tenant& tenant, const std::string& id);
Json list_intents(const Site& site, const Tenant& tenant, bool with_ended);
Json renew_intent(const Site& site, const Tenant& tenant, const std::string& id, const Field& body);
Json cancel_intent(Site& site, const Tenant& tenant, const std::string& id);

void end_intent(db::Transaction& t, const std::string& id, IntentState state,
                const std::string& problem = "");

void write_reports(db::Transaction& t, const std::string& node, const std::vector<Report>& reports);

// The nodes' reports together.
struct Tally {
  Outcome outcome = Outcome::kWhole;
  uint64_t done_bytes = 0;
  std::string problem;
};
Tally tally(const Site& site, const Snapshot& known, const IntentRecord& record);

// Whether that changed it. It does not if the intent's files have changed meanwhile.
bool set_state(const Site& site, const IntentRecord& record, IntentState state,
               const std::string& stamp, const std::string& problem);

// Ends those whose leases have run out, and forgets those that ended long ago.
bool expire_intents(const Site& site);

}  // namespace headrace::node
