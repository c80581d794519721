#include "loader/warm.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/cluster_commands.h"
#include "cli/places.h"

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

Intent intent_of(const Context& context, const WarmArguments& arguments) {
  Json request = as_request(arguments.intent, {"copies", "readers", "gpus", "replication"});
  for (const auto& [flag, key] : {std::pair{"zone", "zones"}, {"include", "include"}}) {
    if (!request.contains(flag)) continue;
    const std::vector<std::string> list = cluster::split_list(request[flag].get<std::string>());
    request.erase(flag);
    request[key] = list;
  }
  if (names_recipe(context, arguments.place)) {
    Explainer run = open_run(context, arguments.place);
    const Interval steps =
        parse_range("--steps", arguments.steps.value_or(":"), {run.first_step(), kNever});
    expect_step(run.plan(), run.recipe(), steps.begin, steps.begin);
    request.update({{"state", Json::parse(encode_state(run.run(), steps.begin))},
                    {"end_step", std::min(steps.end, run.recipe().steps.value_or(kNever))},
                    {"running", false}});
  } else if (arguments.steps) {
    throw Error(Code::kUsage, "--steps goes with a recipe, a .toml file");
  } else {
    request["place"] = place_for_nodes(context, arguments.place.place);
  }
  return read_intent(Field::adopt(std::move(request), "warm", Code::kUsage));
}

int warm_cluster(const Context& context, const WarmArguments& arguments) {
  const auto client = connect(context);
  Field intent = client->send(intent_of(context, arguments));
  const std::string id = intent["id"].text();
  ProgressBar bar("Warming", context.quiet);
  if (arguments.intent.flags.contains("wait")) {
    intent = wait_for_intent(*client, id, shown_in(bar));
    bar.clear();
    bar.note(
        fmt::format("Warmed {}; {} had to be fetched.",
                    format_size(intent[intent.find("step") ? "done_bytes" : "bytes"].integer()),
                    format_size(intent["moved_bytes"].integer())));
  } else {
    bar.note(fmt::format("The nodes are at it; `headrace intents wait {}` follows them.", id));
  }
  if (context.json) {
    print_json(intent.json());
  } else {
    fmt::print("{}\n", id);
  }
  return 0;
}

}  // namespace

int run_warm(const Context& context, const WarmArguments& arguments) {
  const bool is_local =
      arguments.intent.flags.contains("local") || arguments.ranks || arguments.world_size;
  const auto& settings = arguments.intent.values;
  if (is_local && !settings.empty())
    throw Error(Code::kUsage, "--{} is for the cluster, and not for this host's cache",
                settings.begin()->first);
  if (!is_local && (!settings.empty() || named_cluster(context)))
    return warm_cluster(context, arguments);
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
