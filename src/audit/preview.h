// What a run will read and need, with no token read. docs/commands.md has the members.
#pragma once

#include "loader/explain.h"

namespace headrace {

struct PreviewOptions {
  uint32_t world_size = 1;
  Duration step_time = std::chrono::seconds(1);
};

// An endless last phase is described by this many of its steps.
inline constexpr uint64_t kPreviewedSteps = 10'000;

Json preview(Explainer& run, const PreviewOptions& options);

}  // namespace headrace
