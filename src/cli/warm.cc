#include "loader/warm.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/places.h"
#include "cli/terminal.h"

namespace headrace {
namespace {

// "A:B" as in Python, either end left out; or one number.
Interval parse_range(std::string_view flag, const std::string& text, Interval whole) {
  const size_t colon = text.find(':');
  const auto end_of = [&](const std::string& part, uint64_t otherwise) {
    return part.empty() ? otherwise : parse_count(flag, part);
  };
  const uint64_t begin = end_of(text.substr(0, colon), whole.begin);
  const uint64_t end =
      colon == std::string::npos ? begin + 1 : end_of(text.substr(colon + 1), whole.end);
  if (begin >= end)
    throw Error(Code::kUsage, "{} {} is empty: A:B is from A to before B", flag, quote(text));
  return {begin, end};
}

Ranks ranks_of(const WarmArguments& arguments) {
  if (arguments.ranks.has_value() != arguments.world_size.has_value()) {
    throw Error(Code::kUsage, "--ranks and --world-size go together");
  }
  const uint64_t world_size = parse_count("--world-size", arguments.world_size.value_or("1"));
  const Interval ranks = parse_range("--ranks", arguments.ranks.value_or("0"), {0, world_size});
  if (ranks.end > world_size || world_size > ~0U) {
    throw Error(Code::kUsage, "--ranks must be below --world-size, and that below 2^32");
  }
  return {ranks, static_cast<uint32_t>(world_size)};
}

}  // namespace

int run_warm(const Context& context, const WarmArguments& arguments) {
  ProgressBar bar("Warming", context.quiet);
  const Progress progress = [&bar](uint64_t done, uint64_t total) { bar.update(done, total); };
  const bool is_run = names_recipe(context, arguments.place);
  Warmed warmed;
  if (is_run) {
    const Ranks ranks = ranks_of(arguments);
    Explainer run = open_run(context, arguments.place);
    const Interval steps =
        parse_range("--steps", arguments.steps.value_or(":"), {run.first_step(), kNever});
    warmed = warm_run(run, steps, ranks, progress);
  } else if (arguments.steps || arguments.ranks || arguments.world_size) {
    throw Error(Code::kUsage, "--steps, --ranks and --world-size go with a recipe, a .toml file");
  } else {
    warmed = warm_place(context.opener, arguments.place.place, progress);
  }
  Json result = {{"bytes", warmed.bytes}, {"fetched_bytes", warmed.fetched_bytes}};
  std::string steps;
  if (is_run) {
    const bool is_endless = warmed.steps.end == kNever;
    result["first_step"] = warmed.steps.begin;
    result["end_step"] = is_endless ? Json() : Json(warmed.steps.end);
    steps = fmt::format(" for steps {}:{}", warmed.steps.begin,
                        is_endless ? "" : std::to_string(warmed.steps.end));
  }
  bar.note(warmed.bytes == 0
               ? "There is nothing remote to warm; local files are read in place."
               : fmt::format("Warmed {}{}; {} of it had to be fetched.", format_size(warmed.bytes),
                             steps, format_size(warmed.fetched_bytes)));
  if (context.json) print_json(result);
  return 0;
}

}  // namespace headrace
