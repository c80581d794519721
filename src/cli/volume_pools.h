// What the commands that change or tend a volume's pools share.
#pragma once

#include "cli/volume_target.h"
#include "volume/pools/layout_change.h"
#include "volume/pools/repair.h"

namespace headrace {

// From --pool and --config. None if neither is given.
std::optional<volume::Wishes> wishes_of(const Context& context, const ClusterArguments& arguments);

void change_layout(const Context& context, const std::string& name,
                   const std::function<volume::Layout(const volume::Layout&)>& change);

// If one disk has more members of a pool than that can lose.
void warn_of_shared_disks(const volume::Layout& layout);

// From --rate, or the volume's own.
uint64_t rate_of(const ClusterArguments& arguments, const volume::Volume& volume);

// It waits for no member. Notes what it has done, and prints its problems.
volume::Repaired repair_now(const Context& context, volume::Volume& volume,
                            uint64_t bytes_per_second);

void print_problems(const volume::Tended& tended);

}  // namespace headrace
