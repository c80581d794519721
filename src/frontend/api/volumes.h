// The routes that list and change volumes. They wait for the catalog and the pool, and keep nothing
// between calls.
#pragma once

#include "frontend/api/control.h"

namespace headrace::api {

bool is_for_volumes(const Call& call);

// What a file system would refuse is an answer, with its errno value. Other failures are thrown.
Reply answer_for_volumes(const node::Site& site, const Call& call);

}  // namespace headrace::api
