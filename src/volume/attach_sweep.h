// The end of an attachment's pass: what the source no longer has goes to the trash.
#pragma once

#include "volume/attach.h"
#include "volume/attached_rows.h"

namespace headrace::volume {

void sweep(Volume& volume, const AttachPass& pass, Attached& done);

}  // namespace headrace::volume
