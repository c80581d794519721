// The parser of the command line. CLI11 is slow to compile, so the commands themselves do not see
// it.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace headrace {

class CommandLine {
 public:
  CommandLine(const Plugins& plugins, const OpenPickled& open_pickled, fuse::Serve serve_mount);
  int run(const std::vector<std::string>& arguments);

 private:
  // Any place may be in a volume.
  void add_catalog_options();
  void refuse_unknown_command(const std::vector<std::string>& arguments) const;
  CLI::App& command(const char* name, const char* summary, std::function<int()> action);
  CLI::App& command_of(CLI::App& parent, const char* name, const char* summary,
                       std::function<int()> action);
  CLI::App& group(const char* name, const char* summary);
  // An action that reads through the nodes, if there is a cluster.
  std::function<int()> served(std::function<int()> action);
  CLI::App& with_cluster_options(CLI::App& c, bool with_zone = true);
  // One that can find the nodes in the catalog too.
  CLI::App& controlling(CLI::App& c, bool with_zone = true);

  struct Setting {
    const char* name;
    const char* value;  // Null for a flag.
    const char* help;
  };

  static void add_settings(CLI::App& c, ClusterArguments& into,
                           std::initializer_list<Setting> settings);
  // One that reads remote places through the nodes and the host cache.
  CLI::App& cached_command(const char* name, const char* summary, std::function<int()> action,
                           bool with_zone = true);
  void add_cache_options(CLI::App& c);
  // An option whose text is handed to `take`.
  static CLI::Option* option(CLI::App& command, const char* name, const char* value,
                             const std::function<void(const std::string&)>& take, const char* help);

  template <typename Text>
  static CLI::Option* text_option(CLI::App& command, const char* name, const char* value,
                                  Text& into, const char* help) {
    return option(command, name, value, [&into](const std::string& text) { into = text; }, help);
  }

  // In data_options.cc.
  static CLI::Option* add_tokenizer(CLI::App& command, TokenizerOptions& tokenizer);
  static void add_place(CLI::App& command, PlaceArguments& arguments, const char* name,
                        const char* help);
  static CLI::Option* add_step(CLI::App& command, std::optional<uint64_t>& step, const char* help);
  static void add_threads(CLI::App& command, unsigned& threads);
  void add_prepare();
  static void add_chat(CLI::App& c, ChatOptions& o);
  void add_index();
  void add_inspect();
  void add_explain();
  void add_verify();
  void add_report();
  void add_warm();
  void add_checkpoint();
  void add_ls();
  void add_cp();
  void add_rm();

  // In cluster_options.cc.
  void add_serve();
  void add_gateway_options(CLI::App& c);
  void add_token();
  void add_cluster_commands();
  void add_rollout();
  void add_tenant();
  void add_rule();

  // In volume_options.cc.
  void add_volume();
  void add_volume_pools(CLI::App& group);
  void add_partition(CLI::App& group);
  void add_volume_upkeep(CLI::App& group);
  CLI::App& volume_command(CLI::App& group, const char* name, const char* summary,
                           const char* target,
                           int (*action)(const Context&, const ClusterArguments&));
  void add_pool_option(CLI::App& c, const char* help);
  void add_mount();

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

}  // namespace headrace
