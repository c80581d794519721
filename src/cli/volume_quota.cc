#include "cli/volume_quota.h"

#include <nlohmann/json.hpp>

#include "cli/volume_target.h"

namespace headrace {
namespace {

void print_quotas(const std::string& name, const std::vector<volume::ListedQuota>& quotas) {
  std::vector<std::vector<std::string>> rows = {{"DIRECTORY", "BYTES", "LIMIT", "INODES", "LIMIT"}};
  for (const auto& [path, quota] : quotas) {
    rows.push_back({volume::joined_path(name, path), format_size(quota.used.bytes),
                    quota.most.bytes == 0 ? "-" : format_size(quota.most.bytes),
                    format_count(quota.used.inodes),
                    quota.most.inodes == 0 ? "-" : format_count(quota.most.inodes)});
  }
  print_table(rows);
}

}  // namespace

Json quotas_as_json(const std::vector<volume::ListedQuota>& quotas) {
  const auto limit = [](int64_t most) { return most == 0 ? Json() : Json(most); };
  Json list = Json::array();
  for (const auto& [path, quota] : quotas) {
    list.push_back({{"path", path},
                    {"bytes", quota.used.bytes},
                    {"inodes", quota.used.inodes},
                    {"most_bytes", limit(quota.most.bytes)},
                    {"most_inodes", limit(quota.most.inodes)}});
  }
  return list;
}

int run_volume_quota(const Context& context, const ClusterArguments& arguments) {
  volume::Limits limits;
  if (const auto bytes = value_of(arguments, "bytes")) limits.bytes = parse_size(*bytes);
  if (const auto inodes = value_of(arguments, "inodes"))
    limits.inodes = parse_count("--inodes", *inodes);
  const VolumeTarget target(arguments.first);
  volume::Volume volume = open_volume(context, target.name);
  if (arguments.flags.contains("remove")) {
    remove_quota(volume, find_directory(volume, target.path));
  } else if (limits.bytes || limits.inodes) {
    set_quota(volume, find_directory(volume, target.path), limits);
  }
  const auto quotas = list_quotas(volume, find_spot(volume, target.path));
  if (context.json) {
    print_json({{"quotas", quotas_as_json(quotas)}});
  } else {
    print_quotas(target.name, quotas);
  }
  return 0;
}

}  // namespace headrace
