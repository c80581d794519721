// Threads that work ahead of a trainer.
#pragma once

namespace headrace {

// The calling thread keeps its share of the processor, but waking it no longer takes the core from
// the thread that woke it. Threads that it starts inherit this.
void run_in_background();

// The calling thread gets a tenth of the share of others, and so do threads that it starts. It may
// hold locks, since it does not starve.
void lower_priority();

}  // namespace headrace
