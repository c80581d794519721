#include "fuzz.h"
#include "report/page.h"

namespace headrace {

void fuzz(std::string_view input) {
  report::Summary summary;
  auto process = report::read_process_log(MemoryReader(input), summary.notes);
  if (!process) return;
  summary.add(*process);
  summary.add(std::move(*process));  // A peer.
  const std::vector<report::Check> diagnosis = diagnose(summary);
  require(page_of("", summary, diagnosis).find("<script") == std::string::npos);
}

}  // namespace headrace
