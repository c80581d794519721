// What the commands for datasets, recipes, checkpoints and files take.
#include "base/text.h"
#include "cli/command_line.h"

namespace headrace {

CLI::Option* CommandLine::add_tokenizer(CLI::App& command, TokenizerOptions& tokenizer) {
  CLI::Option* name = text_option(command, "--tokenizer", "NAME", tokenizer.name,
                                  "A Hugging Face hub name, a tokenizer.json, or 'bytes'");
  text_option(command, "--eos-token", "TEXT", tokenizer.eos_token,
              "The end token, if not the tokenizer's own")
      ->needs(name);
  return name;
}

void CommandLine::add_place(CLI::App& command, PlaceArguments& arguments, const char* name,
                            const char* help) {
  text_option(command, name, "PLACE", arguments.place, help)->required();
  text_option(command, "--state", "FILE", arguments.state,
              "A loader's saved state, for a run whose recipe was edited");
}

CLI::Option* CommandLine::add_step(CLI::App& command, std::optional<uint64_t>& step,
                                   const char* help) {
  return option(
      command, "--step", "N",
      [&step](const std::string& text) { step = parse_count("--step", text); }, help);
}

void CommandLine::add_threads(CLI::App& command, unsigned& threads) {
  option(
      command, "-j,--threads", "N",
      [&threads](const std::string& text) {
        threads = static_cast<unsigned>(std::min<uint64_t>(parse_count("--threads", text), ~0U));
      },
      "Threads [one for each core]");
}

void CommandLine::add_prepare() {
  PrepareOptions& o = prepare_;
  CLI::App& c = command("prepare", "Tokenize text or conversations into a dataset, or repack media",
                        [&] { return run_prepare(context_, o); });
  c.add_option("inputs", o.inputs, "JSONL, Parquet or text files, folders and patterns")
      ->type_name("PLACE");
  text_option(c, "-o,--output", "PLACE", o.output, "A new folder for the dataset")->required();
  add_tokenizer(c, o.tokenizer);
  text_option(c, "--like", "DATASET", o.like,
              "Take the inputs, and the options not given here, from this dataset");
  text_option(c, "--text-field", "NAME", o.extract.text_field,
              "The field or column with the text [text]");
  text_option(c, "--format", "FORMAT", o.format, "jsonl, parquet or text [by each file's name]");
  text_option(c, "--on-error", "ACTION", o.on_error,
              "For a bad record: fail, or skip and log it [fail; for media, keep]");
  c.add_flag_callback("--no-eos", [&o] { o.eos = false; }, "Append no end token");
  c.add_flag_callback(
      "--no-special-tokens", [&o] { o.special_tokens = false; },
      "Leave out what the tokenizer itself adds, such as a start token");
  c.add_flag("--keep-crlf", o.extract.keep_crlf, "Keep the CRLF line ends of text files");
  text_option(c, "--dtype", "TYPE", o.dtype, "uint16 or int32 [the narrower that fits]");
  option(
      c, "--shard-size", "SIZE",
      [&o](const std::string& text) { o.shard_bytes = parse_size(text); },
      "Bytes in a shard [16MiB, growing to 1GiB; for media, 256MiB]");
  add_threads(c, o.threads);
  c.add_flag("--media", o.media, "Repack folders, Parquet files or tars of media into tars");
  text_option(c, "--engine", "NAME", o.tokenizer.engine,
              "tokenizers, or fast [fast if installed and known to be exact]");
  add_chat(c, o.chat);
}

void CommandLine::add_chat(CLI::App& c, ChatOptions& o) {
  for (CLI::Option* added : {
           c.add_flag("--chat", o.enabled, "Read conversations; the assistant's turns have loss"),
           text_option(c, "--chat-template", "FILE", o.template_file,
                       "A Jinja template [the tokenizer's own]"),
           text_option(c, "--template-args", "JSON", o.arguments,
                       "Its variables, such as '{\"enable_thinking\": false}'"),
           text_option(c, "--template-date", "DATE", o.date,
                       "The date that it prints, as 2026-01-31 [today]"),
           option(
               c, "--max-length", "N",
               [&o](const std::string& n) { o.max_length = parse_count("--max-length", n); },
               "The most tokens in a conversation [any]"),
           text_option(c, "--too-long", "ACTION", o.too_long,
                       "For a longer one: drop, or truncate [drop]"),
           c.add_flag("--refuse-special", o.refuse_special,
                      "A conversation whose text spells a special token is a bad record"),
       }) {
    added->group("Chat");
  }
}

void CommandLine::add_index() {
  PrepareOptions& o = index_.options;
  CLI::App& c = command("index", "Index media, Megatron pairs or MDS shards in place",
                        [&] { return run_index(context_, index_); });
  c.add_option("inputs", o.inputs, "Tars, Parquet files, folders, pairs' prefixes and patterns")
      ->type_name("PLACE")
      ->required();
  text_option(c, "-o,--output", "PLACE", o.output, "A folder for the manifest")->required();
  add_tokenizer(c, o.tokenizer);
  text_option(c, "--on-error", "ACTION", o.on_error,
              "For media that cannot be read: keep, skip or fail [keep]");
  add_threads(c, o.threads);
  text_option(c, "--column", "NAME", index_.column, "The MDS column with the tokens [tokens]");
  text_option(c, "--dtype", "TYPE", index_.dtype, "The tokens' type in an MDS column of bytes");
}

void CommandLine::add_inspect() {
  InspectArguments& a = inspect_;
  CLI::App& c =
      cached_command("inspect", "Describe a dataset or a checkpoint, or preview a recipe's run",
                     [&] { return run_inspect(context_, a); });
  add_place(c, a.place, "place", "A dataset, a Megatron pair, a recipe or checkpoints");
  text_option(c, "--world-size", "N", a.world_size, "A recipe's data-parallel ranks [1]");
  text_option(c, "--step-time", "TIME", a.step_time, "Its time for a step, for the bandwidth [1s]");
  add_step(c, a.place.step, "A checkpoint's step [the latest commit]");
  c.add_flag("--all", a.place.all, "List a checkpoint's every tensor and value");
}

void CommandLine::add_explain() {
  CLI::App& c = cached_command("explain", "List a step's documents, or a document's steps",
                               [&] { return run_explain(context_, explain_); });
  add_place(c, explain_.recipe, "recipe", "A recipe");
  CLI::Option* step = add_step(c, explain_.step, "A step, counted from 0");
  text_option(c, "--document", "SOURCE:N", explain_.document, "A document, counted from 0")
      ->excludes(step);
  option(
      c, "--epochs", "N",
      [this](const std::string& text) { explain_.epochs = parse_count("--epochs", text); },
      "How many of the document's epochs to search [10]");
}

void CommandLine::add_verify() {
  VerifyArguments& a = verify_;
  CLI::App& c = command("verify", "Check checksums, and that a recipe's batches are right",
                        [&] { return run_verify(context_, a, cache_); });
  add_place(c, a.place, "place", "A dataset, a Megatron pair, a recipe or checkpoints");
  add_step(c, a.place.step, "A checkpoint's step [all]");
  c.add_flag("--decode", a.decodes, "Also decode every image, video and sound");
  CLI::Option* against =
      text_option(c, "--against", "RECIPE", a.against, "Say what differs from this recipe");
  for (CLI::Option* added : {
           against,
           c.add_flag("--expect-same", a.expects_same, "Fail if anything does")->needs(against),
           c.add_flag("--no-checksums", a.skips_checksums, "Do not read all of the sources first"),
           text_option(c, "--steps", "N", a.steps, "Steps to check at the start of each phase [8]"),
           text_option(c, "--time", "TIME", a.timed, "How long to time the loader [1s]"),
           text_option(c, "--min-throughput", "N", a.least_throughput,
                       "Tokens a second that it must reach"),
       }) {
    added->group("Recipe");
  }
  add_cache_options(c);
}

void CommandLine::add_report() {
  CLI::App& c = command("report", "Diagnose a run from its logs, in one HTML page",
                        [&] { return run_report(context_, report_); });
  text_option(c, "run_log", "PLACE", report_.place, "A loader's `run_log` folder, or files in it")
      ->required();
  text_option(c, "-o,--output", "PLACE", report_.output, "The page [report.html]");
}

void CommandLine::add_warm() {
  CLI::App& c = cached_command(
      "warm", "Fill the cluster's cache, or this host's, ahead of need",
      [&] { return run_warm(context_, warm_); }, false);
  add_place(c, warm_.place, "place", "A dataset, a Megatron pair, files, or a recipe");
  text_option(c, "--steps", "A:B", warm_.steps, "From step A to before B [as many as fit]");
  text_option(c, "--ranks", "A:B", warm_.ranks, "This host's data-parallel ranks, or one [all]");
  text_option(c, "--world-size", "N", warm_.world_size, "The number of data-parallel ranks");
  add_settings(
      c, warm_.intent,
      {{"--zone", "NAMES", "The zones to bring it into [HEADRACE_ZONE]"},
       {"--copies", "N", "Of each block in each zone [1]"},
       {"--readers", "N", "How many will read it at once, to choose the copies by"},
       {"--gpus", "N", "How many would wait for it, for nodes that have prices"},
       {"--replication", "N", "On HDFS, raise the files' own replication instead"},
       {"--include", "STARTS", "Only files whose names start with one of these"},
       {"--priority", "NAME", "background, normal or urgent [normal]"},
       {"--ttl", "TIME", "How long it is kept [1h]"},
       {"--within", "TIME", "When it is needed; the earliest goes first"},
       {"--wait", nullptr, "Return when it is done, as it always does for this host's cache"},
       {"--local", nullptr, "Fill this host's cache, though there is a cluster"}});
}

void CommandLine::add_checkpoint() {
  CheckpointArguments& a = checkpoint_;
  constexpr const char* kPlaceHelp = "Where a job saves, or one checkpoint's folder";
  CLI::App& group = this->group("checkpoint", "List, merge, import and pin checkpoints");

  CLI::App& list = command_of(group, "list", "List the checkpoints, the latest commit last",
                              served([&] { return run_checkpoint_list(context_, a); }));
  with_cluster_options(list);
  text_option(list, "place", "PLACE", a.place, kPlaceHelp)->required();

  CLI::App& merge = command_of(group, "merge", "Write a model as a Hugging Face folder",
                               served([&] { return run_checkpoint_merge(context_, a); }));
  with_cluster_options(merge);
  text_option(merge, "place", "PLACE", a.place, kPlaceHelp)->required();
  add_step(merge, a.step, "The step [the latest commit]");
  text_option(merge, "-o,--output", "PLACE", a.output, "A folder with no model in it")->required();
  text_option(merge, "--config", "FILE", a.config, "A config.json [the one saved with the model]");
  text_option(merge, "--key", "NAME", a.key, "The model's key in the saved state [model]");
  text_option(merge, "--shard-size", "SIZE", a.shard_size, "The most in one file [5GB]");
  text_option(merge, "--memory", "SIZE", a.memory, "For tensors on their way [256MiB]");

  CLI::App& import = command_of(group, "import", "Make a checkpoint of another tool's files",
                                [&] { return run_checkpoint_import(context_, a); });
  text_option(import, "source", "PLACE", a.source,
              "A Hugging Face or DCP folder, or a file of safetensors or of torch.save")
      ->required();
  text_option(import, "place", "PLACE", a.place, "Where to commit it")->required();
  add_step(import, a.step, "Its step [the one in the source's name, or 0]");
  text_option(import, "--key", "NAME", a.key, "The key for a bare model's tensors [model]");
  import.add_flag("--replace", a.replace, "Take the place of a checkpoint of that step");
  import.add_flag("--allow-pickle", a.allow_pickle,
                  "Read pickles, which can run any code: DCP folders and torch.save's files");

  for (const bool pins : {true, false}) {
    CLI::App& c = command_of(group, pins ? "pin" : "unpin",
                             pins ? "Keep a checkpoint from retention" : "Remove a step's pin",
                             [&, pins] { return run_checkpoint_pin(context_, a, pins); });
    text_option(c, "place", "PLACE", a.place, "Where a job saves")->required();
    add_step(c, a.step, "The step")->required();
  }
}

void CommandLine::add_ls() {
  CLI::App& c =
      command("ls", "List files and folders", served([&] { return run_ls(context_, ls_); }));
  with_cluster_options(c);
  c.add_option("places", ls_.places, "Files, folders and patterns [.]")->type_name("PLACE");
  c.add_flag("-l,--long", ls_.details, "Show sizes and times");
  c.add_flag("-r,-R,--recursive", ls_.recursive, "List all that is below a folder");
}

void CommandLine::add_cp() {
  CLI::App& c = command("cp", "Copy between any two places, and verify the copy",
                        served([&] { return run_cp(context_, cp_); }));
  with_cluster_options(c);
  c.add_option("places", cp_.places, "Files, folders and patterns, and last the destination")
      ->type_name("PLACE")
      ->required();
  c.add_flag("-r,-R,--recursive", cp_.recursive, "Copy what folders hold");
  c.add_flag("--dry-run", cp_.dry_run, "List what would be copied, and write nothing");
  text_option(c, "--bandwidth", "RATE", cp_.bandwidth, "A limit, such as 100MB/s [none]");
  text_option(c, "-j,--jobs", "N", cp_.jobs, "Files at once [16]");
  text_option(c, "--cache-dir", "FOLDER", cp_.cache_folder,
              "Where finished copies are noted [HEADRACE_CACHE_DIR]");
}

void CommandLine::add_rm() {
  CLI::App& c = command("rm", "Remove files and folders", [&] { return run_rm(context_, rm_); });
  with_cluster_options(c);
  c.add_option("places", rm_.places, "Files, folders and patterns")->type_name("PLACE")->required();
  c.add_flag("-r,-R,--recursive", rm_.recursive, "Remove folders and all that they hold");
  c.add_flag("-f,--force", rm_.force, "A place that holds nothing is no error");
  c.add_flag("--dry-run", rm_.dry_run, "List what would be removed, and remove nothing");
}

}  // namespace headrace
