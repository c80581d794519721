// The commands, one to a file. Data goes to stdout and messages to stderr. Each returns the exit
// status, or throws.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cache/options.h"
#include "cli/cli.h"
#include "cluster/settings.h"
#include "prepare/prepare.h"

namespace headrace {

struct Context {
  Opener opener;
  Plugins plugins;
  OpenPickled open_pickled;
  fuse::Serve serve_mount = nullptr;
  cluster::ClusterSettings cluster;
  std::string catalog;
  bool json = false;
  bool quiet = false;
};

struct IndexArguments {
  // The inputs, the output and any tokenizer; for media also `on_error` and `threads`.
  PrepareOptions options;
  // For MDS shards. Empty if they are to be found out.
  std::string column;
  std::string dtype;
};

struct PlaceArguments {
  std::string place;
  std::optional<std::string> state;
  std::optional<uint64_t> step;  // Of a checkpoint.
  bool all = false;
};

struct InspectArguments {
  PlaceArguments place;
  std::optional<std::string> world_size;
  std::optional<std::string> step_time;
};

struct VerifyArguments {
  PlaceArguments place;
  bool decodes = false;  // For media.
  // For a recipe.
  std::optional<std::string> against;
  bool expects_same = false;
  bool skips_checksums = false;
  std::optional<std::string> steps;
  std::optional<std::string> timed;
  std::optional<std::string> least_throughput;
};

struct ExplainArguments {
  PlaceArguments recipe;
  std::optional<uint64_t> step;
  std::optional<std::string> document;  // "SOURCE:NUMBER"
  uint64_t epochs = 10;
};

// The cluster's API checks these, so they stay as they were typed.
struct ClusterArguments {
  std::string first;
  std::string second;
  std::map<std::string, std::string> values;  // By flag, with '_' for '-'.
  std::map<std::string, std::vector<std::string>> lists;
  std::set<std::string> flags;
};

struct WarmArguments {
  ClusterArguments intent;
  PlaceArguments place;
  std::optional<std::string> steps;
  std::optional<std::string> ranks;
  std::optional<std::string> world_size;
};

struct ReportArguments {
  std::string place;
  std::string output = "report.html";
};

struct ListArguments {
  std::vector<std::string> places;
  bool details = false;
  bool recursive = false;
};

struct CopyArguments {
  std::vector<std::string> places;  // The sources, and then the destination.
  bool recursive = false;
  bool dry_run = false;
  std::optional<std::string> bandwidth;
  std::optional<std::string> jobs;
  std::optional<std::string> cache_folder;
};

struct RemoveArguments {
  std::vector<std::string> places;
  bool recursive = false;
  bool force = false;
  bool dry_run = false;
};

struct CheckpointArguments {
  std::string place;
  std::optional<uint64_t> step;
  std::optional<std::string> key;
  // For `merge`.
  std::string output;
  std::optional<std::string> config;
  std::optional<std::string> shard_size;
  std::optional<std::string> memory;
  // For `import`.
  std::string source;
  bool allow_pickle = false;
  bool replace = false;
};

int run_prepare(const Context& context, const PrepareOptions& options);
int run_index(const Context& context, const IndexArguments& arguments);
int run_inspect(const Context& context, const InspectArguments& arguments);
int run_explain(const Context& context, const ExplainArguments& arguments);
int run_verify(const Context& context, const VerifyArguments& arguments,
               const CacheSettings& cache);
int run_warm(const Context& context, const WarmArguments& arguments);
int run_report(const Context& context, const ReportArguments& arguments);
int run_ls(const Context& context, const ListArguments& arguments);
int run_cp(const Context& context, const CopyArguments& arguments);
int run_rm(const Context& context, const RemoveArguments& arguments);
int run_checkpoint_list(const Context& context, const CheckpointArguments& arguments);
int run_checkpoint_merge(const Context& context, const CheckpointArguments& arguments);
int run_checkpoint_import(const Context& context, const CheckpointArguments& arguments);
int run_checkpoint_pin(const Context& context, const CheckpointArguments& arguments,
                       bool is_pinned);
int run_serve(const Context& context, const ClusterArguments& arguments);
int run_token(const Context& context, const ClusterArguments& arguments);
int run_status(const Context& context);
int run_drain(const Context& context, const ClusterArguments& arguments);
int run_intents(const Context& context, const ClusterArguments& arguments);
int run_publish(const Context& context, const ClusterArguments& arguments);
int run_follow(const Context& context, const ClusterArguments& arguments);
int run_channels(const Context& context, const ClusterArguments& arguments);
// `method` is that of the API's route.
int run_tenant(const Context& context, std::string_view method, const ClusterArguments& arguments);
int run_rule(const Context& context, std::string_view method, const ClusterArguments& arguments);
int run_mount(const Context& context, const ClusterArguments& arguments,
              const CacheSettings& cache);
int run_umount(const ClusterArguments& arguments);
int run_volume_create(const Context& context, const ClusterArguments& arguments);
int run_volume_list(const Context& context);
int run_volume_info(const Context& context, const ClusterArguments& arguments);
int run_volume_set(const Context& context, const ClusterArguments& arguments);
int run_volume_remove(const Context& context, const ClusterArguments& arguments);
int run_volume_gc(const Context& context, const ClusterArguments& arguments);
int run_volume_check(const Context& context, const ClusterArguments& arguments, bool is_scrub);
int run_volume_member_add(const Context& context, const ClusterArguments& arguments);
int run_volume_member_drain(const Context& context, const ClusterArguments& arguments);
int run_volume_repair(const Context& context, const ClusterArguments& arguments);
int run_volume_lifecycle(const Context& context, const ClusterArguments& arguments);
int run_volume_recall(const Context& context, const ClusterArguments& arguments);
int run_volume_trash(const Context& context, const ClusterArguments& arguments);
int run_volume_restore(const Context& context, const ClusterArguments& arguments);
int run_volume_quota(const Context& context, const ClusterArguments& arguments);
int run_volume_attach(const Context& context, const ClusterArguments& arguments);
int run_volume_dump(const Context& context, const ClusterArguments& arguments);
int run_volume_load(const Context& context, const ClusterArguments& arguments);
int run_partition_add(const Context& context, const ClusterArguments& arguments);
int run_partition_list(const Context& context, const ClusterArguments& arguments);
int run_partition_set(const Context& context, const ClusterArguments& arguments);
int inspect_dataset(const Context& context, const PlaceArguments& arguments);
int inspect_checkpoint(const Context& context, const PlaceArguments& arguments);
int verify_checkpoints(const Context& context, const PlaceArguments& arguments);

}  // namespace headrace
