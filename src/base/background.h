// Threads that work ahead of a trainer.
#pragma once

namespace headrace {

// The calling thread keeps its share of the processor, but waking it no longer takes the core from
// the thread that woke it. Threads that it starts inherit this.
void run_in_background();

}  // namespace headrace
