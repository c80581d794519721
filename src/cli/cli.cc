#include "cli/cli.h"

#include "base/text.h"
#include "cache/cached_store.h"
#include "cli/command_line.h"
#include "cli/terminal.h"
#include "cluster/cluster_store.h"
#include "cluster/volume_front.h"
#include "open/opener.h"

namespace headrace {

CommandLine::CommandLine(const Plugins& plugins, const OpenPickled& open_pickled,
                         fuse::Serve serve_mount)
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

int CommandLine::run(const std::vector<std::string>& arguments) {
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

void CommandLine::refuse_unknown_command(const std::vector<std::string>& arguments) const {
  if (arguments.empty() || arguments[0].starts_with('-')) return;
  if (std::ranges::find(names_, arguments[0]) != names_.end()) return;
  const auto meant = closest(arguments[0], names_);
  throw Error(Code::kUsage, "{} is not a command", quote(arguments[0]))
      .with_hint(meant ? fmt::format("did you mean '{}'?", *meant) : "see `headrace --help`");
}

CLI::App& CommandLine::command(const char* name, const char* summary, std::function<int()> action) {
  names_.emplace_back(name);
  return command_of(app_, name, summary, std::move(action));
}

CLI::App& CommandLine::command_of(CLI::App& parent, const char* name, const char* summary,
                                  std::function<int()> action) {
  CLI::App& added = *commands_.emplace_back(parent.add_subcommand(name, summary));
  added.callback([this, action = std::move(action)] { action_ = action; });
  added.add_flag("--json", context_.json, "Print the result as JSON");
  added.add_flag("-q,--quiet", context_.quiet, "Show no progress and no notes");
  return added;
}

CLI::App& CommandLine::group(const char* name, const char* summary) {
  names_.emplace_back(name);
  return *app_.add_subcommand(name, summary)->require_subcommand(1);
}

std::function<int()> CommandLine::served(std::function<int()> action) {
  return [this, action = std::move(action)] {
    context_.opener = with_cluster(make_opener_with(context_.catalog), context_.cluster);
    return action();
  };
}

CLI::App& CommandLine::with_cluster_options(CLI::App& c, bool with_zone) {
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

CLI::App& CommandLine::controlling(CLI::App& c, bool with_zone) {
  text_option(with_cluster_options(c, with_zone), "--catalog", "FILE|URL", context_.catalog,
              "In place of --cluster and a key [HEADRACE_CATALOG]")
      ->group("Cluster");
  return c;
}

void CommandLine::add_settings(CLI::App& c, ClusterArguments& into,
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

CLI::App& CommandLine::cached_command(const char* name, const char* summary,
                                      std::function<int()> action, bool with_zone) {
  CLI::App& c = command(name, summary, served([this, action = std::move(action)] {
                          context_.opener = with_cache(context_.opener, cache_);
                          return action();
                        }));
  with_cluster_options(c, with_zone);
  add_cache_options(c);
  return c;
}

void CommandLine::add_cache_options(CLI::App& c) {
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

CLI::Option* CommandLine::option(CLI::App& command, const char* name, const char* value,
                                 const std::function<void(const std::string&)>& take,
                                 const char* help) {
  return command.add_option_function<std::string>(name, take, help)->type_name(value);
}

void CommandLine::add_catalog_options() {
  for (CLI::App* c : commands_) {
    if (c->get_name() == "umount" || c->get_option_no_throw("--catalog") != nullptr) continue;
    text_option(*c, "--catalog", "FILE|URL", context_.catalog,
                "Where volumes are kept [HEADRACE_CATALOG]");
  }
}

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
