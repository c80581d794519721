#include <nlohmann/json.hpp>

#include "base/text.h"
#include "checkpoint/catalog.h"
#include "checkpoint/merge.h"
#include "checkpoint/names.h"
#include "cli/commands.h"
#include "cli/signals.h"
#include "cli/terminal.h"

namespace headrace {
namespace {

int merge(const Context& context, const CheckpointArguments& arguments) {
  checkpoint::MergeOptions options{.key = arguments.key};
  if (arguments.shard_size) options.shard_bytes = parse_size(*arguments.shard_size);
  if (arguments.memory) options.memory_bytes = parse_size(*arguments.memory);
  if (arguments.config) {
    Place file = context.opener(*arguments.config);
    if (file.stat().value_or(ObjectInfo()).is_folder) file = file / "config.json";
    options.config = checkpoint::read_config(file);
  }
  const auto opened = checkpoint::open_checkpoint(context.opener(arguments.place), arguments.step);
  const Place output = context.opener(arguments.output).direct();
  ProgressBar bar("Merging", context.quiet);
  const checkpoint::Merged merged = checkpoint::merge(
      *opened, output, options, [&](uint64_t done, uint64_t total) { bar.update(done, total); });
  bar.clear();
  bar.note(fmt::format("Merged {} ({}) of step {} into {}.", counted(merged.tensors, "tensor"),
                       format_size(merged.bytes), opened->manifest().step, printable(output.key)));
  if (!merged.has_config) {
    bar.note("It has no config.json, which from_pretrained needs: copy one in, or use --config.");
  }
  if (context.json) {
    print_json({{"step", opened->manifest().step},
                {"output", output.typed()},
                {"key", merged.key},
                {"tensors", merged.tensors},
                {"bytes", merged.bytes},
                {"files", merged.files},
                {"requests", opened->counts().requests.load()}});
  }
  return 0;
}

checkpoint::Foreign open_foreign(const Context& context, const CheckpointArguments& arguments,
                                 const Place& source) {
  const checkpoint::Origin origin = checkpoint::find_origin(source);
  const std::string key = arguments.key.value_or("model");
  if (key.empty() || key.find('.') != std::string::npos) {
    throw Error(Code::kUsage, "--key must be a name with no dot, not {}", quote(key));
  }
  checkpoint::Foreign foreign;
  if (origin.format == checkpoint::Origin::Format::kSafetensors) {
    foreign = checkpoint::open_safetensors(origin, key);
  } else if (!arguments.allow_pickle) {
    throw Error(Code::kInvalid, "{}: {}, and reading a pickle can run any code", source.key,
                origin.format == checkpoint::Origin::Format::kDcp
                    ? "is a DCP folder, whose metadata is pickled"
                    : "is not safetensors, so it is taken for a pickle of torch.save")
        .with_hint("if you trust where it came from, pass --allow-pickle");
  } else if (!context.open_pickled) {
    throw Error(Code::kNeedsPython, "reading a pickle needs the Python package and PyTorch");
  } else {
    foreign = context.open_pickled(origin, origin.format == checkpoint::Origin::Format::kDcp
                                               ? arguments.key.value_or("")
                                               : key);
  }
  if (!origin.configs.empty()) foreign.snapshot.configs[key] = origin.configs;
  if (foreign.snapshot.entries.empty()) throw Error(Code::kInvalid, "{}: is empty", source.key);
  return foreign;
}

}  // namespace

int run_checkpoint_list(const Context& context, const CheckpointArguments& arguments) {
  const Place place = context.opener(arguments.place);
  const std::vector<checkpoint::Listed> all = checkpoint::list_checkpoints(place);
  if (all.empty() && !place.stat()) throw Error(Code::kNotFound, "{}: does not exist", place.key);
  Json rows = Json::array();
  std::vector<std::vector<std::string>> table = {{"step", "saved", "size", "ranks", "pin", "path"}};
  int status = 0;
  for (const checkpoint::Listed& listed : all) {
    const checkpoint::Commit& commit = listed.commit;
    if (commit.damage) {
      print_error(commit.damage->what(), commit.damage->hint());
      status = 1;
    } else if (!commit.is_superseded || listed.is_pinned) {
      rows.push_back(as_json(listed));
      table.push_back({std::to_string(commit.step), format_time(commit.saved_ms),
                       format_size(commit.bytes), format_count(commit.world_size),
                       listed.is_pinned ? "yes" : "no", listed.folder.typed()});
    }
  }
  if (context.json) {
    print_json(rows);
  } else if (rows.empty()) {
    ProgressBar("", context.quiet).note(fmt::format("{} has no checkpoint.", printable(place.key)));
  } else {
    print_table(table);
  }
  return status;
}

int run_checkpoint_merge(const Context& context, const CheckpointArguments& arguments) {
  return run_stoppable([&] { return merge(context, arguments); });
}

int run_checkpoint_import(const Context& context, const CheckpointArguments& arguments) {
  const Place source = context.opener(arguments.source);
  const Place place = context.opener(arguments.place);
  const uint64_t step = arguments.step.value_or(checkpoint::step_in(source.name()).value_or(0));
  if (step > checkpoint::kLastStep) throw Error(Code::kUsage, "a step must be under 2^63");
  checkpoint::Foreign foreign = open_foreign(context, arguments, source);
  for (const checkpoint::Listed& listed : checkpoint::list_checkpoints(place)) {
    if (arguments.replace || listed.commit.damage || listed.commit.step != step) continue;
    throw Error(Code::kExists, "{}: has step {} already", place.key, step)
        .with_hint("give another --step, or pass --replace");
  }
  const auto tensors = static_cast<uint64_t>(
      std::ranges::count_if(foreign.snapshot.entries, &checkpoint::Entry::is_tensor));
  return run_stoppable([&] {
    ProgressBar bar("Importing", context.quiet);
    const Place folder =
        checkpoint::import_state(std::move(foreign), place, step,
                                 [&](uint64_t done, uint64_t total) { bar.update(done, total); });
    bar.clear();
    bar.note(fmt::format("Imported {} as step {}, in {}.", counted(tensors, "tensor"), step,
                         printable(folder.key)));
    if (context.json) print_json({{"step", step}, {"path", folder.typed()}, {"tensors", tensors}});
    return 0;
  });
}

int run_checkpoint_pin(const Context& context, const CheckpointArguments& arguments,
                       bool is_pinned) {
  const uint64_t step = arguments.step.value_or(0);
  checkpoint::pin(context.opener(arguments.place), step, is_pinned);
  ProgressBar("", context.quiet)
      .note(fmt::format("{} step {}.", is_pinned ? "Pinned" : "Unpinned", step));
  if (context.json) print_json({{"step", step}, {"pinned", is_pinned}});
  return 0;
}

}  // namespace headrace
