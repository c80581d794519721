#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "report/page.h"

namespace headrace {
namespace {

Json report_json(const report::Summary& summary, const std::vector<report::Check>& diagnosis) {
  const auto count = [](double value) { return static_cast<uint64_t>(std::min(value, 1e19)); };
  Json result = {{"processes", summary.processes},
                 {"ranks", summary.ranks.size()},
                 {"seconds", summary.seconds()},
                 {"tokens", count(summary.consumed.tokens)},
                 {"loss_tokens", count(summary.loss_tokens)},
                 {"fill", summary.consumed.fill()},
                 {"stall_ratio", summary.timing.stall_ratio()},
                 {"tokens_per_second", summary.tokens_per_second()},
                 {"notes", summary.notes}};
  for (const report::Check& check : diagnosis) {
    Json faults = Json::array();
    for (const auto& [subject, problem, advice] : check.faults)
      faults.push_back({{"subject", subject}, {"problem", problem}, {"advice", advice}});
    result["diagnosis"].push_back({{"check", check.name},
                                   {"question", check.question},
                                   {"answer", check.answer},
                                   {"faults", std::move(faults)}});
  }
  for (const report::Method& method : summary.methods)
    result["methods"].push_back(method.record.json());
  return result;
}

void print_diagnosis(const std::vector<report::Check>& diagnosis) {
  for (const report::Check& check : diagnosis) {
    fmt::print("{} {}\n", check.question, check.answer);
    for (const report::Fault& fault : check.faults)
      fmt::print("  {}\n  {}\n", fault.problem, fault.advice);
  }
}

// A slip such as `-o logs/rank-0.jsonl` must not cost a log.
void refuse_to_replace_data(const Place& output) {
  const auto found = output.stat();
  if (!found || (!found->is_folder && found->size == 0)) return;
  constexpr std::string_view kStart = "<!doctype html";
  if (!found->is_folder && found->size >= kStart.size() &&
      lower_case(read_range(*output.open(), {0, kStart.size()})) == kStart) {
    return;
  }
  throw Error(Code::kExists, "{}: exists, and is not an HTML page", printable(output.key))
      .with_hint("name a new file with --output");
}

}  // namespace

int run_report(const Context& context, const ReportArguments& arguments) {
  const Place place = context.opener(arguments.place);
  const Place output = context.opener(arguments.output);
  refuse_to_replace_data(output);
  ProgressBar bar("Reading", context.quiet);
  const report::Summary summary =
      report::summarize(place, [&bar](uint64_t done, uint64_t total) { bar.update(done, total); });
  const std::vector<report::Check> diagnosis = diagnose(summary);
  output.write(page_of(place.key, summary, diagnosis));
  for (const std::string& note : summary.notes) bar.note(note);
  bar.note("Wrote " + printable(output.key));
  bar.clear();
  if (context.json)
    print_json(report_json(summary, diagnosis));
  else
    print_diagnosis(diagnosis);
  return 0;
}

}  // namespace headrace
