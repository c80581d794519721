// What one node does for a whole checkpoint intent: it watches the folder being written, and lets
// the manifest follow last.
#pragma once

#include "node/site.h"

namespace headrace::node {

// Adds the files that have appeared. Once the checkpoint is committed it adds the manifest, and
// seals the intent. Returns whether anything changed.
bool grow_checkpoint(const Site& site, const IntentRecord& record);

// Ends the intent, and removes a copy that will never be whole, if this node can.
void fail_checkpoint(const Site& site, const IntentRecord& record, const std::string& problem);

// When every other file has been copied: writes a manifest of what the copy holds.
void finish_copy(const Site& site, const IntentRecord& record);

}  // namespace headrace::node
