// Checks that each source's share of the tokens is its weight.
#pragma once

#include "loader/explain.h"

namespace headrace {

// The first problem in one phase, up to where a source retires.
std::optional<std::string> check_mixture(Explainer& run, Interval phase);

}  // namespace headrace
