// The status page. docs/status.md is the manual.
#pragma once

#include "net/http_server.h"

namespace headrace::web {

// One document that is the same for all, and says nothing of the cluster: its script asks for the
// overview, and for a key if that needs one. Its policy lets it load and run nothing else.
Reply page();

}  // namespace headrace::web
