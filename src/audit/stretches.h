// A run's phases, and what each reads, worked out from the plan alone.
#pragma once

#include "loader/explain.h"

namespace headrace {

// The steps between one phase or edit and the next. An endless run's last ends at kNever.
std::vector<Interval> phases_of(Explainer& run);

// The stages that have some of `steps`, each with those steps.
std::vector<std::pair<const Stage*, Interval>> stages_in(const Plan& plan, Interval steps);

// What some steps read of one source. Each row counts as its epoch's average.
struct Reading {
  uint64_t rows = 0;
  double tokens = 0;
  double capacity = 0;  // With the padding.
  double epochs = 0;
};

// By source number. `steps` must lie in one phase. Skipped steps count too.
std::vector<Reading> reading_in(Plan& plan, Interval steps);

}  // namespace headrace
