// Parses the command line. CLI11 is slow to compile, so it stays in this file.
#include "cli/cli.h"

#include <CLI/CLI.hpp>

#include "base/text.h"
#include "cache/cached_store.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "cluster/cluster_store.h"
#include "cluster/volume_front.h"
#include "open/opener.h"

namespace headrace {
namespace {

class CommandLine {
 public:
  CommandLine(const Plugins& plugins, const OpenPickled& open_pickled, fuse::Serve serve_mount)
      : context_{.plugins = plugins, .open_pickled = open_pickled, .serve_mount = serve_mount} {
    app_.set_version_flag("--version", "headrace " HEADRACE_VERSION);
    app_.require_subcommand(0, 1);
    add_prepare();
    add_index();
    add_inspect();
    add_explain();
    add_verify();
    add_report();
    add_warm();
    add_checkpoint();
    add_ls();
    add_cp();
    add_rm();
    add_serve();
    add_cluster_commands();
    add_rollout();
    add_tenant();
    add_token();
    add_rule();
    add_volume();
    add_mount();
    add_catalog_options();
  }

  int run(const std::vector<std::string>& arguments) {
    refuse_unknown_command(arguments);
    try {
      app_.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& problem) {
      std::string path;
      for (auto chosen = app_.get_subcommands(); !chosen.empty();
           chosen = chosen[0]->get_subcommands()) {
        path += chosen[0]->get_name() + " ";
      }
      throw Error(Code::kUsage, "{}", problem.what())
          .with_hint(fmt::format("see `headrace {}--help`", path));
    }
    context_.opener = with_served_volumes(make_opener_with(context_.catalog), context_.cluster);
    if (action_) return action_();
    fmt::print(stderr, "{}", app_.help());
    return 2;
  }

 private:
  void refuse_unknown_command(const std::vector<std::string>& arguments) const {
    if (arguments.empty() || arguments[0].starts_with('-')) return;
    if (std::ranges::find(names_, arguments[0]) != names_.end()) return;
    const auto meant = closest(arguments[0], names_);
    throw Error(Code::kUsage, "{} is not a command", quote(arguments[0]))
        .with_hint(meant ? fmt::format("did you mean '{}'?", *meant) : "see `headrace --help`");
  }

  CLI::App& command(const char* name, const char* summary, std::function<int()> action) {
    names_.emplace_back(name);
    return command_of(app_, name, summary, std::move(action));
  }

  CLI::App& command_of(CLI::App& parent, const char* name, const char* summary,
                       std::function<int()> action) {
    CLI::App& added = *commands_.emplace_back(parent.add_subcommand(name, summary));
    added.callback([this, action = std::move(action)] { action_ = action; });
    added.add_flag("--json", context_.json, "Print the result as JSON");
    added.add_flag("-q,--quiet", context_.quiet, "Show no progress and no notes");
    return added;
  }

  CLI::App& group(const char* name, const char* summary) {
    names_.emplace_back(name);
    return *app_.add_subcommand(name, summary)->require_subcommand(1);
  }

  // An action that reads through the nodes, if there is a cluster.
  std::function<int()> served(std::function<int()> action) {
    return [this, action = std::move(action)] {
      context_.opener = with_cluster(make_opener_with(context_.catalog), context_.cluster);
      return action();
    };
  }

  CLI::App& with_cluster_options(CLI::App& c, bool with_zone = true) {
    cluster::ClusterSettings& s = context_.cluster;
    text_option(c, "--cluster", "URLS", s.nodes,
                "Any nodes, with commas between; or none [HEADRACE_CLUSTER]")
        ->group("Cluster");
    if (with_zone)
      text_option(c, "--zone", "NAME", s.zone, "Where this host stands [HEADRACE_ZONE]")
          ->group("Cluster");
    text_option(c, "--access-key", "KEY", s.access_key,
                "With HEADRACE_SECRET_KEY [HEADRACE_ACCESS_KEY]")
        ->group("Cluster");
    text_option(c, "--ca-file", "FILE", s.ca_file, "For the nodes' certificates [HEADRACE_CA_FILE]")
        ->group("Cluster");
    return c;
  }

  // One that can find the nodes in the catalog too.
  CLI::App& controlling(CLI::App& c, bool with_zone = true) {
    text_option(with_cluster_options(c, with_zone), "--catalog", "FILE|URL", context_.catalog,
                "In place of --cluster and a key [HEADRACE_CATALOG]")
        ->group("Cluster");
    return c;
  }

  struct Setting {
    const char* name;
    const char* value;  // Null for a flag.
    const char* help;
  };

  static void add_settings(CLI::App& c, ClusterArguments& into,
                           std::initializer_list<Setting> settings) {
    for (const auto& [name, value, help] : settings) {
      std::string key = std::string(name).substr(2);
      if (value == nullptr) {
        c.add_flag_callback(name, [&into, key] { into.flags.insert(key); }, help);
        continue;
      }
      std::ranges::replace(key, '-', '_');
      option(
          c, name, value, [&into, key](const std::string& text) { into.values[key] = text; }, help);
    }
  }

  // One that reads remote places through the nodes and the host cache.
  CLI::App& cached_command(const char* name, const char* summary, std::function<int()> action,
                           bool with_zone = true) {
    CLI::App& c = command(name, summary, served([this, action = std::move(action)] {
                            context_.opener = with_cache(context_.opener, cache_);
                            return action();
                          }));
    with_cluster_options(c, with_zone);
    add_cache_options(c);
    return c;
  }

  void add_cache_options(CLI::App& c) {
    text_option(c, "--cache-dir", "FOLDER", cache_.dir, "This host's cache [HEADRACE_CACHE_DIR]")
        ->group("Cache");
    text_option(c, "--cache-size", "SIZE", cache_.size,
                "The most that it holds [HEADRACE_CACHE_SIZE]")
        ->group("Cache");
    text_option(c, "--cache-eviction", "NAME", cache_.eviction,
                "planned, lru or ttl [HEADRACE_CACHE_EVICTION]")
        ->group("Cache");
    text_option(c, "--cache-ttl", "TIME", cache_.ttl,
                "How long ttl keeps a page [HEADRACE_CACHE_TTL]")
        ->group("Cache");
  }

  // An option whose text is handed to `take`.
  static CLI::Option* option(CLI::App& command, const char* name, const char* value,
                             const std::function<void(const std::string&)>& take,
                             const char* help) {
    return command.add_option_function<std::string>(name, take, help)->type_name(value);
  }

  template <typename Text>
  static CLI::Option* text_option(CLI::App& command, const char* name, const char* value,
                                  Text& into, const char* help) {
    return option(command, name, value, [&into](const std::string& text) { into = text; }, help);
  }

  static CLI::Option* add_tokenizer(CLI::App& command, TokenizerOptions& tokenizer) {
    CLI::Option* name = text_option(command, "--tokenizer", "NAME", tokenizer.name,
                                    "A Hugging Face hub name, a tokenizer.json, or 'bytes'");
    text_option(command, "--eos-token", "TEXT", tokenizer.eos_token,
                "The end token, if not the tokenizer's own")
        ->needs(name);
    return name;
  }

  static void add_place(CLI::App& command, PlaceArguments& arguments, const char* name,
                        const char* help) {
    text_option(command, name, "PLACE", arguments.place, help)->required();
    text_option(command, "--state", "FILE", arguments.state,
                "A loader's saved state, for a run whose recipe was edited");
  }

  static CLI::Option* add_step(CLI::App& command, std::optional<uint64_t>& step, const char* help) {
    return option(
        command, "--step", "N",
        [&step](const std::string& text) { step = parse_count("--step", text); }, help);
  }

  static void add_threads(CLI::App& command, unsigned& threads) {
    option(
        command, "-j,--threads", "N",
        [&threads](const std::string& text) {
          threads = static_cast<unsigned>(std::min<uint64_t>(parse_count("--threads", text), ~0U));
        },
        "Threads [one for each core]");
  }

  void add_prepare() {
    PrepareOptions& o = prepare_;
    CLI::App& c =
        command("prepare", "Tokenize text or conversations into a dataset, or repack media",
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

  static void add_chat(CLI::App& c, ChatOptions& o) {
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

  void add_index() {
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

  void add_inspect() {
    InspectArguments& a = inspect_;
    CLI::App& c =
        cached_command("inspect", "Describe a dataset or a checkpoint, or preview a recipe's run",
                       [&] { return run_inspect(context_, a); });
    add_place(c, a.place, "place", "A dataset, a Megatron pair, a recipe or checkpoints");
    text_option(c, "--world-size", "N", a.world_size, "A recipe's data-parallel ranks [1]");
    text_option(c, "--step-time", "TIME", a.step_time,
                "Its time for a step, for the bandwidth [1s]");
    add_step(c, a.place.step, "A checkpoint's step [the latest commit]");
    c.add_flag("--all", a.place.all, "List a checkpoint's every tensor and value");
  }

  void add_explain() {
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

  void add_verify() {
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
             c.add_flag("--no-checksums", a.skips_checksums,
                        "Do not read all of the sources first"),
             text_option(c, "--steps", "N", a.steps,
                         "Steps to check at the start of each phase [8]"),
             text_option(c, "--time", "TIME", a.timed, "How long to time the loader [1s]"),
             text_option(c, "--min-throughput", "N", a.least_throughput,
                         "Tokens a second that it must reach"),
         }) {
      added->group("Recipe");
    }
    add_cache_options(c);
  }

  void add_report() {
    CLI::App& c = command("report", "Diagnose a run from its logs, in one HTML page",
                          [&] { return run_report(context_, report_); });
    text_option(c, "run_log", "PLACE", report_.place, "A loader's `run_log` folder, or files in it")
        ->required();
    text_option(c, "-o,--output", "PLACE", report_.output, "The page [report.html]");
  }

  void add_warm() {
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
         {"--replication", "N", "On HDFS, raise the files' own replication instead"},
         {"--include", "STARTS", "Only files whose names start with one of these"},
         {"--priority", "NAME", "background, normal or urgent [normal]"},
         {"--ttl", "TIME", "How long it is kept [1h]"},
         {"--within", "TIME", "When it is needed; the earliest goes first"},
         {"--wait", nullptr, "Return when it is done, as it always does for this host's cache"},
         {"--local", nullptr, "Fill this host's cache, though there is a cluster"}});
  }

  void add_checkpoint() {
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
    text_option(merge, "-o,--output", "PLACE", a.output, "A folder with no model in it")
        ->required();
    text_option(merge, "--config", "FILE", a.config,
                "A config.json [the one saved with the model]");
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

  void add_ls() {
    CLI::App& c =
        command("ls", "List files and folders", served([&] { return run_ls(context_, ls_); }));
    with_cluster_options(c);
    c.add_option("places", ls_.places, "Files, folders and patterns [.]")->type_name("PLACE");
    c.add_flag("-l,--long", ls_.details, "Show sizes and times");
    c.add_flag("-r,-R,--recursive", ls_.recursive, "List all that is below a folder");
  }

  void add_cp() {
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

  void add_rm() {
    CLI::App& c = command("rm", "Remove files and folders", [&] { return run_rm(context_, rm_); });
    with_cluster_options(c);
    c.add_option("places", rm_.places, "Files, folders and patterns")
        ->type_name("PLACE")
        ->required();
    c.add_flag("-r,-R,--recursive", rm_.recursive, "Remove folders and all that they hold");
    c.add_flag("-f,--force", rm_.force, "A place that holds nothing is no error");
    c.add_flag("--dry-run", rm_.dry_run, "List what would be removed, and remove nothing");
  }

  void add_serve() {
    CLI::App& c = command("serve", "Run a node: a cache in front of origins, which acts on intents",
                          [&] { return run_serve(context_, cluster_); });
    c.add_option("--origin", cluster_.lists["origin"],
                 "A place that it may read; one flag for each")
        ->type_name("PLACE")
        ->allow_extra_args(false);
    c.add_option("--disk", cluster_.lists["disks"],
                 "A folder to offer as disk://HOST:PORT/NAME; one flag for each")
        ->type_name("NAME=FOLDER")
        ->allow_extra_args(false);
    add_settings(
        c, cluster_,
        {{"--origin-zone", "NAME", "The zone that the origins stand in"},
         {"--listen", "ADDRESS", "HOST:PORT; port 0 takes a free one [127.0.0.1:7400]"},
         {"--advertise", "URL", "Where others find it, or only the host [from --listen]"},
         {"--zone", "NAME", "Where it stands [HEADRACE_ZONE, or default]"},
         {"--catalog", "FILE|URL", "A SQLite file or a postgresql:// URL [HEADRACE_CATALOG]"},
         {"--config", "FILE", "These settings in TOML; flags go before it"},
         {"--cache-dir", "FOLDER", "For its blocks [HEADRACE_CACHE_DIR]"},
         {"--cache-size", "SIZE", "The most on the disk; 0 for none [HEADRACE_CACHE_SIZE]"},
         {"--memory", "SIZE", "The most in memory [1GiB]"},
         {"--weight", "N", "Its share of the zone's blocks [1]"},
         {"--copies", "N", "Of every block; the same on all of a zone's nodes [1]"},
         {"--reads-per-copy", "N", "A hot block gains a copy for so many reads; 0 for never [8]"},
         {"--decode-workers", "N",
          "Processes that decode media for loaders, when cores are idle [one for each core]"},
         {"--decode-memory", "SIZE", "For items on their way to and from those [256MiB]"},
         {"--decode-worker-memory", "SIZE", "The most that one of them may take [2GiB]"},
         {"--decode-timeout", "TIME", "The longest that one may take for an item [30s]"},
         {"--dead-after", "TIME", "How long a node may be silent [10s]"},
         {"--max-connections", "N", "At once [8192]"},
         {"--tls-cert", "FILE", "Its certificate, as PEM. It then speaks only TLS"},
         {"--tls-key", "FILE", "The certificate's key"},
         {"--ca-file", "FILE", "For other nodes' certificates [HEADRACE_CA_FILE]"}});
    text_option(c, "--access-key", "KEY", context_.cluster.access_key,
                "The first administrator's, with HEADRACE_SECRET_KEY [HEADRACE_ACCESS_KEY]");
    add_gateway_options(c);
  }

  void add_gateway_options(CLI::App& c) {
    add_settings(c, cluster_,
                 {{"--s3", "ADDRESS", "Also offer the catalog's volumes there, as S3's buckets"},
                  {"--s3-region", "NAME", "The region that it says they are in [us-east-1]"},
                  {"--bucket-pool", "PLACE",
                   "The pool of buckets that clients make [beside a SQLite catalog]"},
                  {"--webhdfs", "ADDRESS", "Also offer them there to Hadoop's clients"},
                  {"--trust-user-names", nullptr, "Take WebHDFS's bare user.name for that tenant"},
                  {"--nfs", "ADDRESS", "Also offer them there over NFS version 3"}});
    c.add_option("--export", cluster_.lists["exports"],
                 "What NFS offers to whom, as in '/VOLUME 10.0.0.0/8(rw)'; one flag for each")
        ->type_name("LINE")
        ->allow_extra_args(false);
    c.add_option("--s3-domain", cluster_.lists["s3_domains"],
                 "A host BUCKET.DOMAIN names a bucket; one flag for each")
        ->type_name("DOMAIN")
        ->allow_extra_args(false);
  }

  void add_token() {
    CLI::App& c = command("token", "Make a token for a WebHDFS gateway from your key",
                          [&] { return run_token(context_, cluster_); });
    text_option(c, "gateway", "URL", cluster_.first, "As Hadoop will name it: webhdfs://HOST:PORT")
        ->required();
    add_settings(
        c, cluster_,
        {{"--ttl", "TIME", "How long it is valid [7d]"},
         {"--output", "FILE", "Write a file for HADOOP_TOKEN_FILE_LOCATION, and print nothing"}});
    text_option(c, "--access-key", "KEY", context_.cluster.access_key,
                "With HEADRACE_SECRET_KEY [HEADRACE_ACCESS_KEY]");
  }

  void add_cluster_commands() {
    controlling(command("status", "Show the nodes, and what they hold",
                        [&] { return run_status(context_); }));
    CLI::App& intents = controlling(command("intents", "List intents, or act on one",
                                            [&] { return run_intents(context_, cluster_); }));
    text_option(intents, "action", "ACTION", cluster_.first,
                "list, show, wait, renew or cancel [list]");
    text_option(intents, "id", "ID", cluster_.second, "An intent's");
    add_settings(intents, cluster_, {{"--all", nullptr, "List those that ended last too"}});
    CLI::App& drain = controlling(command("drain", "Make a node hand its blocks over, and exit",
                                          [&] { return run_drain(context_, cluster_); }));
    text_option(drain, "node", "ID", cluster_.first, "As `status` shows it")->required();
    add_settings(drain, cluster_, {{"--wait", nullptr, "Return when it has left"}});
  }

  void add_rollout() {
    CLI::App& publish =
        controlling(command("publish", "Load a model into zones, and announce it to followers",
                            [&] { return run_publish(context_, cluster_); }));
    text_option(publish, "place", "PLACE", cluster_.first, "A folder or a file");
    add_settings(
        publish, cluster_,
        {{"--channel", "NAME", "That which the followers follow"},
         {"--zones", "NAMES", "Where they are [this host's]"},
         {"--copies", "N", "Of each block in each zone [1]"},
         {"--priority", "NAME", "background, normal or urgent [normal]"},
         {"--patience", "TIME", "How long those that are ready wait for stragglers [5m]"},
         {"--rollback", nullptr, "Announce the release that was live before"},
         {"--to", "N", "Or this earlier release"},
         {"--wait", nullptr, "Return when the followers have switched, not when it is announced"},
         {"--no-wait", nullptr, "Return at once"}});
    publish.get_option("--channel")->required();
    publish.get_option("--to")->needs("--rollback");
    publish.get_option("--wait")->excludes("--no-wait");

    CLI::App& follow = controlling(command("follow", "Keep a folder at a channel's live release",
                                           [&] { return run_follow(context_, cluster_); }));
    text_option(follow, "channel", "NAME", cluster_.first, "It need not exist yet")->required();
    add_settings(follow, cluster_,
                 {{"--into", "FOLDER", "Its link `current` leads to the live release"},
                  {"--hook", "COMMAND", "Run by the shell after each switch"},
                  {"--name", "NAME", "As `channels` shows it [the host's]"},
                  {"--keep", "N", "Earlier releases that stay on the disk [1]"},
                  {"--once", nullptr, "Exit when the folder has the newest release"}});
    follow.get_option("--into")->required();

    CLI::App& channels = controlling(command("channels", "Show channels' releases and followers",
                                             [&] { return run_channels(context_, cluster_); }));
    text_option(channels, "channel", "NAME", cluster_.first, "Only this one");
    add_settings(channels, cluster_, {{"--remove", nullptr, "Remove it, and free its copies"}});
  }

  void add_tenant() {
    CLI::App& group = this->group("tenant", "Manage keys, grants and quotas");
    const auto add = [&](const char* name, const char* summary,
                         std::string_view method) -> CLI::App& {
      CLI::App& c =
          controlling(command_of(group, name, summary,
                                 [this, method] { return run_tenant(context_, method, cluster_); }),
                      false);
      if (method != "GET")
        text_option(c, "name", "NAME", cluster_.first, "The tenant's")->required();
      return c;
    };
    CLI::App& made = add("add", "Make a tenant, and print its keys", "POST");
    CLI::App& changed = add("set", "Change what is given, and leave the rest", "PATCH");
    for (CLI::App* c : {&made, &changed}) {
      c->add_option("--read", cluster_.lists["read"],
                    "A folder that it may read; one flag for each, or none")
          ->type_name("PREFIX")
          ->allow_extra_args(false);
      c->add_option("--write", cluster_.lists["write"], "A folder that nodes may write to for it")
          ->type_name("PREFIX")
          ->allow_extra_args(false);
      add_settings(
          *c, cluster_,
          {{"--admin", nullptr, "It may do everything"},
           {"--user", "UID:GID", "Who it is at gateways, with any more groups after commas [none]"},
           {"--share", "N", "Its weight when there is not enough for all [1]"},
           {"--cache", "SIZE", "The most that it caches in a zone [none]"},
           {"--copies", "N", "The most copies of a block [64]"},
           {"--priority", "NAME", "The highest that it may ask for [normal]"},
           {"--bandwidth", "RATE", "The most into a zone from others, such as 100MB/s [none]"},
           {"--cpu", "CORES", "The most that decodes for it on each node [none]"},
           {"--intents", "N", "The most that are live at once [256]"}});
    }
    add_settings(changed, cluster_,
                 {{"--no-admin", nullptr, "It may no longer do everything"},
                  {"--new-key", nullptr, "Replace its keys, and print the new ones"}});
    add("list", "List the tenants", "GET");
    add("remove", "Remove a tenant, and end its intents", "DELETE");
  }

  void add_rule() {
    CLI::App& group = this->group("rule", "Forbid a prefix to leave its zone");
    const auto add = [&](const char* name, const char* summary,
                         std::string_view method) -> CLI::App& {
      CLI::App& c =
          controlling(command_of(group, name, summary,
                                 [this, method] { return run_rule(context_, method, cluster_); }),
                      false);
      if (method != "GET")
        text_option(c, "prefix", "PREFIX", cluster_.first, "A folder")->required();
      return c;
    };
    CLI::App& made = add("add", "Keep what is under a prefix in one zone", "POST");
    add_settings(made, cluster_, {{"--zone", "NAME", "The zone that it stays in"}});
    made.get_option("--zone")->required();
    add("list", "List the rules", "GET");
    add("remove", "Remove a prefix's rule", "DELETE");
  }

  void add_volume() {
    CLI::App& group = this->group("volume", "Make volumes, and look after them");
    CLI::App& create = command_of(group, "create", "Make an empty volume",
                                  [&] { return run_volume_create(context_, cluster_); });
    text_option(create, "name", "NAME", cluster_.first, "The volume's")->required();
    add_pool_option(create,
                    "Where its data goes, as hot=PLACE, hot=replicas:2:PLACE,... or "
                    "cold=erasure:4+2:PLACE,... [a folder beside a SQLite catalog]");
    const Setting config{"--config", "FILE",
                         "Pools with zones and hosts, rules and upkeep, in TOML"};
    add_settings(
        create, cluster_,
        {config,
         {"--trash", "TIME", "How long removed files can be restored; 0 for no trash [1d]"},
         {"--ranges", "N", "Ranges of inodes, each with tables of its own [1]"}});
    command_of(group, "list", "List the volumes", [&] { return run_volume_list(context_); });
    volume_command(group, "info", "Show what a volume, directory or file holds", "NAME[/PATH]",
                   run_volume_info);
    CLI::App& set =
        volume_command(group, "set", "Change a volume's settings", "NAME", run_volume_set);
    add_pool_option(set, "Add a pool, or change its scheme or members, as `create` takes it");
    add_settings(
        set, cluster_,
        {config,
         {"--trash", "TIME", "How long removed files can be restored"},
         {"--take-pool", nullptr,
          "Make this catalog, a restored backup, the pool's owner. Later objects become garbage"}});
    add_settings(
        volume_command(group, "remove", "Delete a volume and its data", "NAME", run_volume_remove),
        cluster_,
        {{"--force", nullptr, "Do it, which cannot be undone"},
         {"--dry-run", nullptr, "Say what would be deleted"}});
    CLI::App& attach =
        volume_command(group, "attach", "Make a folder or bucket appear, with no copy",
                       "NAME[/PATH]", run_volume_attach);
    text_option(attach, "place", "PLACE", cluster_.second, "It is never written to");
    add_settings(
        attach, cluster_,
        {{"--refresh", nullptr, "With no place, follow all that is attached at or below the path"},
         {"--detach", nullptr, "Stop following it. Its files stay, and still read the originals"}});
    CLI::App& quota = volume_command(group, "quota", "Show or limit what a directory holds",
                                     "NAME[/PATH]", run_volume_quota);
    add_settings(quota, cluster_,
                 {{"--bytes", "SIZE", "The most in its files; 0 for no limit"},
                  {"--inodes", "N", "The most files and directories; 0 for no limit"},
                  {"--remove", nullptr, "Take its quota away"}});
    quota.get_option("--remove")->excludes("--bytes")->excludes("--inodes");
    add_volume_upkeep(group);
    add_volume_pools(group);
    add_partition(*group.add_subcommand("partition", "Spread a volume's metadata over servers")
                       ->require_subcommand(1));
  }

  void add_volume_pools(CLI::App& group) {
    CLI::App& member =
        *group.add_subcommand("member", "Change a pool's members")->require_subcommand(1);
    CLI::App& add = volume_command(member, "add", "Add a member, which then gets its share", "NAME",
                                   run_volume_member_add);
    option(
        add, "pool", "POOL", [this](const std::string& text) { cluster_.values["pool"] = text; },
        "The pool's name")
        ->required();
    text_option(add, "place", "PLACE", cluster_.second, "A folder, a node's disk or a bucket")
        ->required();
    add_settings(add, cluster_,
                 {{"--zone", "NAME", "Where it stands"},
                  {"--host", "NAME", "What it fails with [that of a node's disk]"},
                  {"--weight", "N", "Its share, against the others' [1]"}});
    CLI::App& drain = volume_command(member, "drain", "Move all off a member, and then drop it",
                                     "NAME", run_volume_member_drain);
    text_option(drain, "place", "PLACE", cluster_.second, "The member's")->required();
    add_settings(drain, cluster_,
                 {{"--lost", nullptr,
                   "It is gone for good: never read it again, and rebuild from the others"}});
    const Setting rate{"--rate", "SIZE",
                       "The most to move in a second; 0 for no limit [the volume's]"};
    add_settings(volume_command(group, "repair",
                                "Rebuild, drain and rebalance now, as nodes do by themselves",
                                "NAME", run_volume_repair),
                 cluster_,
                 {rate, {"--write-cache", "DIR", "First drain what a mount has left there"}});
    add_settings(
        volume_command(group, "lifecycle", "Move data between pools now, as nodes do by themselves",
                       "NAME", run_volume_lifecycle),
        cluster_,
        {rate,
         {"--dry-run", nullptr, "List what would move"},
         {"--config", "FILE", "With --dry-run: rules to try, in place of the volume's"}});
    add_settings(
        volume_command(group, "recall", "Bring files to the first pool, and keep them there",
                       "NAME[/PATH]", run_volume_recall),
        cluster_, {rate, {"--for", "TIME", "How long they stay; 0 lets them go [1d]"}});
  }

  void add_partition(CLI::App& group) {
    CLI::App& add = volume_command(group, "add", "Give a volume another PostgreSQL server", "NAME",
                                   run_partition_add);
    text_option(add, "url", "URL", cluster_.second, "Its database. No password is stored")
        ->required();
    add_settings(add, cluster_, {{"--capacity", "SIZE", "How large its database may get [1TiB]"}});
    volume_command(group, "list", "Show the ranges and their servers", "NAME", run_partition_list);
    add_settings(volume_command(group, "set", "Change when and where ranges split", "NAME",
                                run_partition_set),
                 cluster_,
                 {{"--split-at", "N", "How many ids fill a range [100_000_000]"},
                  {"--server", "N", "The one that --capacity is for"},
                  {"--capacity", "SIZE", "How large its database may get"}});
  }

  void add_volume_upkeep(CLI::App& group) {
    volume_command(group, "trash", "List what has been removed", "NAME[/PATH]", run_volume_trash);
    CLI::App& restore =
        volume_command(group, "restore", "Bring a file or a tree back from the trash", "NAME/PATH",
                       run_volume_restore);
    add_settings(restore, cluster_,
                 {{"--to", "PATH", "Where in the volume [where it was]"},
                  {"--contents", nullptr, "What was removed in a directory that exists"}});
    restore.get_option("--to")->excludes("--contents");
    add_settings(
        volume_command(group, "gc", "Purge the trash, delete unused objects, and pack small files",
                       "NAME", run_volume_gc),
        cluster_,
        {{"--grace", "TIME", "How long garbage stays, for those who still read it [1h]"},
         {"--compact", nullptr, "Also rewrite objects that are mostly dead, and fragmented files"},
         {"--dry-run", nullptr, "Say what would be done"}});
    const Setting repair{"--repair", nullptr, "Correct counts, and rebuild shards"};
    add_settings(volume_command(group, "check", "Find damage, and name the files that it affects",
                                "NAME[/PATH]",
                                [](const Context& c, const ClusterArguments& a) {
                                  return run_volume_check(c, a, false);
                                }),
                 cluster_, {{"--data", nullptr, "Also read and verify every byte"}, repair});
    add_settings(volume_command(group, "scrub", "The same as `check --data`", "NAME[/PATH]",
                                [](const Context& c, const ClusterArguments& a) {
                                  return run_volume_check(c, a, true);
                                }),
                 cluster_, {repair});
    text_option(volume_command(group, "dump", "Write a volume's metadata as of one moment", "NAME",
                               run_volume_dump),
                "place", "PLACE", cluster_.second, "A file [standard output]");
    CLI::App& load =
        volume_command(group, "load", "Make a volume from a dump, and take over its pool", "NAME",
                       run_volume_load);
    text_option(load, "place", "PLACE", cluster_.second, "The dump, or - for standard input")
        ->required();
    add_pool_option(load, "Where its data is now, as hot=PLACE [where it was]");
    add_settings(load, cluster_,
                 {{"--force", nullptr, "Even if the pool has changed since the dump"}});
  }

  CLI::App& volume_command(CLI::App& group, const char* name, const char* summary,
                           const char* target,
                           int (*action)(const Context&, const ClusterArguments&)) {
    CLI::App& c =
        command_of(group, name, summary, [this, action] { return action(context_, cluster_); });
    text_option(c, "volume", target, cluster_.first,
                std::string_view(target) == "NAME" ? "The volume's" : "A volume, or a path in one")
        ->required();
    return c;
  }

  void add_pool_option(CLI::App& c, const char* help) {
    c.add_option("--pool", cluster_.lists["pool"], help)
        ->type_name("NAME=PLACE")
        ->allow_extra_args(false);
  }

  void add_mount() {
    CLI::App& mount = command("mount", "Mount a volume as a file system",
                              [&] { return run_mount(context_, cluster_, cache_); });
    text_option(mount, "volume", "NAME[/PATH]", cluster_.first, "A volume, or a directory in one")
        ->required();
    text_option(mount, "folder", "DIR", cluster_.second, "It is made if it is absent")->required();
    add_settings(
        mount, cluster_,
        {{"--foreground", nullptr, "Stay until it is unmounted, and log to stderr"},
         {"--read-only", nullptr, "Refuse all changes"},
         {"--allow-other", nullptr, "Let other users in, as far as the files' modes do [for root]"},
         {"--private", nullptr, "Keep them out"},
         {"--no-gc", nullptr, "Leave garbage collection to others"},
         {"--write-cache", "DIR",
          "Acknowledge writes once they are on this local disk, before the pool has them"},
         {"--write-cache-size", "SIZE", "Beyond it, writes go straight to the pool [16GiB]"},
         {"--metadata-ttl", "TIME", "How long names and attributes are cached [1s]"},
         {"--lease", "TIME", "How long it may be silent before others take its locks [30s]"},
         {"--log", "FILE",
          "For its warnings [headrace/mount-NAME.log in the user's state folder]"}});
    mount.get_option("--private")->excludes("--allow-other");
    with_cluster_options(mount);
    add_cache_options(mount);

    CLI::App& umount = command("umount", "Unmount a volume, once its changes are durable",
                               [&] { return run_umount(cluster_); });
    text_option(umount, "folder", "DIR", cluster_.first, "Where it is mounted")->required();
    add_settings(umount, cluster_,
                 {{"--lazy", nullptr, "If it is in use, detach it now and let it end later"},
                  {"--force", nullptr,
                   "For root: also fail the calls that wait on it, and all later ones"}});
  }

  // Any place may be in a volume.
  void add_catalog_options() {
    for (CLI::App* c : commands_) {
      if (c->get_name() == "umount" || c->get_option_no_throw("--catalog") != nullptr) continue;
      text_option(*c, "--catalog", "FILE|URL", context_.catalog,
                  "Where volumes are kept [HEADRACE_CATALOG]");
    }
  }

  CLI::App app_{"A data plane for training large models.", "headrace"};
  std::vector<std::string_view> names_;
  std::vector<CLI::App*> commands_;
  Context context_;
  std::function<int()> action_;
  PrepareOptions prepare_;
  IndexArguments index_;
  InspectArguments inspect_;
  VerifyArguments verify_;
  ExplainArguments explain_;
  CacheSettings cache_;
  ReportArguments report_;
  WarmArguments warm_;
  CheckpointArguments checkpoint_;
  ListArguments ls_;
  CopyArguments cp_;
  RemoveArguments rm_;
  ClusterArguments cluster_;
};

}  // namespace

int run_cli(const std::vector<std::string>& arguments, const Plugins& plugins,
            const OpenPickled& open_pickled, fuse::Serve serve_mount) {
  try {
    const int status = CommandLine(plugins, open_pickled, serve_mount).run(arguments);
    if (std::fflush(stdout) != 0) throw system_error(errno, "write", "standard output");
    return status;
  } catch (const Error& error) {
    if (error.code() == Code::kNeedsPython) throw;
    print_error(error.what(), error.hint());
    return error.code() == Code::kUsage ? 2 : 1;
  } catch (const std::bad_alloc&) {
    print_error("out of memory", "");
  } catch (const std::exception& error) {
    print_error(error.what(), "");
  }
  return 1;
}

}  // namespace headrace
