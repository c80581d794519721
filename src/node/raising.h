// Raises the replication of files on HDFS while intents ask for it, and puts it back.
//
// A file's own replication is in the catalog before it is changed, and leaves it only after it is
// restored. So whichever node comes next can finish the work of one that died.
#pragma once

#include "node/site.h"

namespace headrace::node {

// One pass over the files for which `is_own` holds. Returns whether an intent's state changed.
bool reconcile_replication(const Site& site, const std::function<bool(const std::string&)>& is_own);

}  // namespace headrace::node
