#include <nlohmann/json.hpp>

#include "base/text.h"
#include "checkpoint/catalog.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "cli/terminal.h"

namespace headrace {
namespace {

// Nothing if retention has taken it meanwhile.
std::optional<std::vector<std::string>> problems_of(const checkpoint::Listed& listed, bool quiet) {
  if (const auto& damage = listed.commit.damage) return std::vector<std::string>{damage->what()};
  try {
    ProgressBar bar(fmt::format("Verifying step {}", listed.commit.step), quiet);
    return checkpoint::Checkpoint(listed.folder).verify(0, 1, [&](uint64_t done, uint64_t total) {
      bar.update(done, total);
    });
  } catch (const Error& error) {
    if (error.code() == Code::kNotFound) return std::nullopt;
    if (error.code() != Code::kCorrupt) throw;
    return std::vector<std::string>{error.what()};
  }
}

int verify(const Context& context, const PlaceArguments& arguments) {
  const Place place = context.opener(arguments.place);
  Json result = {{"place", place.key}, {"problems", Json::array()}};
  uint64_t bytes = 0;
  for (const checkpoint::Listed& listed :
       arguments.step ? std::vector{checkpoint::choose(place, arguments.step)}
                      : checkpoint::list_checkpoints(place)) {
    if (listed.commit.is_superseded && !listed.is_pinned) continue;
    const auto problems = problems_of(listed, context.quiet);
    if (!problems) continue;
    for (const std::string& problem : *problems) {
      print_error(problem, "");
      result["problems"].push_back(problem);
    }
    Json& verdict = result["checkpoints"].emplace_back(as_json(listed));
    verdict["ok"] = problems->empty();
    verdict["problems"] = *problems;
    bytes += listed.commit.bytes;
    if (context.json || listed.commit.damage) continue;
    fmt::print("{}: {}\n", printable(listed.folder.key),
               problems->empty()
                   ? fmt::format("ok: {} match their checksums", format_size(listed.commit.bytes))
                   : fmt::format("damaged: {}", counted(problems->size(), "problem")));
  }
  if (!result.contains("checkpoints"))
    throw Error(Code::kNotFound, "{}: has no checkpoint", place.key);
  result["ok"] = result["problems"].empty();
  result["bytes"] = bytes;
  if (context.json) print_json(result);
  return result["problems"].empty() ? 0 : 1;
}

}  // namespace

int verify_checkpoints(const Context& context, const PlaceArguments& arguments) {
  return run_stoppable([&] { return verify(context, arguments); });
}

}  // namespace headrace
