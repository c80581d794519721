// A few exclusions are left as gaps in the rows, unless the documents are long.
#pragma once

#include "dataset/lengths.h"
#include "plan/row_totals.h"
#include "plan/run.h"

namespace headrace {

// If what `filter` excludes would cost its source a noticeable share, it gets a `min_length` of 1.
// That drops nothing, and makes the rows be counted, in this run and in its saved states. The
// tokens are estimated from a sample of the list.
void count_if_gaps_are_wide(Filter& filter, const Lengths& lengths, const SourceFacts& facts,
                            const ForEach& for_each);

}  // namespace headrace
