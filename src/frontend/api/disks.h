// The routes of the disks that a node offers.
#pragma once

#include "frontend/api/control.h"

namespace headrace::api {

bool is_for_disks(const Call& call);

// It does not wait. Throws if the call is refused before it reaches a disk.
void answer_for_disks(node::Disks& disks, Call call, const Respond& respond);

}  // namespace headrace::api
