// What the commands show of a media dataset.
#pragma once

#include "cli/commands.h"
#include "cli/terminal.h"
#include "dataset/media/media_dataset.h"

namespace headrace {

// After `index` or `prepare`. `verb` is what was done.
void report_media(const Context& context, std::string_view verb, const std::string& output,
                  const std::vector<std::string>& warnings, ProgressBar& bar);

int inspect_media(const Context& context, const MediaDataset& dataset);

// Prints any problems and, without --json, the verdict. Gives the verdict as --json has it.
Json verify_and_report(const Context& context, const MediaDataset& dataset, bool decodes);

}  // namespace headrace
