// Makes media datasets: in place, or repacked into tars. docs/media-data.md is the manual.
// The output depends on the inputs and the options, and not on the threads. Its manifest is
// written last. Both give their warnings, a line for each sort.
#pragma once

#include "prepare/prepare.h"

namespace headrace {

// Nothing, and no work, if the inputs are not media. The output must not have a dataset yet.
std::optional<std::vector<std::string>> index_media(const PrepareOptions& options,
                                                    const Opener& opener, const Plugins& plugins,
                                                    const Progress& progress);

// After an interruption the same call starts again. Once the output is finished, the same call
// changes nothing, and any other is refused.
std::vector<std::string> repack_media(const PrepareOptions& options, const Opener& opener,
                                      const Plugins& plugins, const Progress& progress,
                                      const Notify& notify);

}  // namespace headrace
