// How `volume quota` and `volume info` show quotas.
#pragma once

#include "base/json.h"
#include "volume/quota_changes.h"

namespace headrace {

Json quotas_as_json(const std::vector<volume::ListedQuota>& quotas);

}  // namespace headrace
