// A dataset's facts, as `inspect --json` and `Dataset.info` give them.
#pragma once

#include "dataset/dataset.h"

namespace headrace {

Json describe(const Dataset& dataset);

}  // namespace headrace
