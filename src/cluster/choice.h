// Which of a block's copies a reader asks.
#pragma once

#include "cluster/view.h"

namespace headrace::cluster {

// Those beyond a block's copies that a reader falls back on.
inline constexpr size_t kSpareNodes = 3;

// Takes a block's nodes in rank, and moves the copy for a reader's `turn` to the front. If the
// block `has_turned_hot`, its first node is spared: it has the other copies to send.
Members with_own_copy_first(Members nodes, uint64_t turn, uint64_t index, size_t copies,
                            bool has_turned_hot);

}  // namespace headrace::cluster
