// `volume list` and `info`.
#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "cli/volume_health.h"
#include "cli/volume_quota.h"
#include "cli/volume_target.h"
#include "volume/attach.h"
#include "volume/summary.h"

namespace headrace {
namespace {

using Lines = std::vector<std::vector<std::string>>;

Json settings_of(const volume::Description& volume) {
  return {{"name", volume.name},
          {"pool", volume::Layout::decode(volume.pool).summary()},
          {"created", format_time(volume.created_ms)},
          {"trash", seconds_of(volume.trash)},
          {"ranges", volume.firsts.size()}};
}

std::string amount(uint64_t count, std::string_view noun, uint64_t bytes) {
  return fmt::format("{}, {}", counted(count, noun), format_size(bytes));
}

void describe_volume(const volume::Volume& volume, Json& json, Lines& lines) {
  const volume::Description& description = volume.description();
  const volume::Summary summary = summarize(volume);
  json = settings_of(description);
  json.update({{"identity", description.identity},
               {"inodes", summary.used.inodes},
               {"bytes", summary.used.bytes},
               {"objects", summary.objects},
               {"pool_bytes", summary.pool_bytes},
               {"attached_files", summary.attached_files},
               {"attached_bytes", summary.attached_bytes},
               {"extents", summary.extents},
               {"trashed", summary.trashed},
               {"trashed_bytes", summary.trashed_bytes},
               {"versions", summary.versions},
               {"version_bytes", summary.version_bytes},
               {"sessions", Json::array()}});
  lines = {{"volume", description.name},
           {"created", format_time(description.created_ms)},
           {"tree", amount(summary.used.inodes, "inode", summary.used.bytes)},
           {"pool", fmt::format("{} in {}", amount(summary.objects, "object", summary.pool_bytes),
                                volume::Layout::decode(description.pool).summary())},
           {"attached", amount(summary.attached_files, "file", summary.attached_bytes)},
           {"extents", format_count(summary.extents)},
           {"trash",
            fmt::format("{}, kept for {}", amount(summary.trashed, "inode", summary.trashed_bytes),
                        format_trash_time(description.trash))}};
  describe_pools(volume, json, lines);
  if (summary.versions > 0)
    lines.push_back({"versions", amount(summary.versions, "inode", summary.version_bytes)});
  for (const volume::SessionRow& session : summary.sessions) {
    const std::chrono::milliseconds silent(session.silent_ms);
    json["sessions"].push_back(
        {{"host", session.host}, {"silent", seconds_of(silent)}, {"live", session.is_live()}});
    lines.push_back(
        {"session",
         session.host + (session.is_live() ? "" : ", silent for " + format_duration(silent))});
  }
}

void describe_inode(const volume::Volume& volume, const volume::Spot& spot, Json& json,
                    Lines& lines) {
  const volume::Inode& inode = spot.inode;
  const volume::Usage usage = inode.is_directory()
                                  ? measure_tree(volume, spot)
                                  : volume::Usage{static_cast<int64_t>(inode.stored_bytes), 1};
  const std::map<uint32_t, std::string> types = {
      {S_IFREG, "file"}, {S_IFDIR, "directory"}, {S_IFLNK, "link"}};
  const auto known = types.find(inode.mode & S_IFMT);
  const std::string type = known == types.end() ? "special" : known->second;
  const std::string mode = fmt::format("{:04o}", inode.mode & ALLPERMS);
  json = {{"name", volume.name()},
          {"path", spot.path},
          {"inode", inode.id},
          {"type", type},
          {"mode", mode},
          {"uid", inode.uid},
          {"gid", inode.gid},
          {"links", inode.links},
          {"size", inode.size},
          {"extents", inode.extents},
          {"bytes", usage.bytes},
          {"inodes", usage.inodes},
          {"modified", format_time(inode.modified.ms())}};
  lines = {{type, volume::joined_path(volume.name(), spot.path)},
           {"inode", fmt::format("{}, with {}", inode.id, counted(inode.links, "link"))},
           {"access", fmt::format("{} for {}:{}", mode, inode.uid, inode.gid)},
           {"modified", format_time(inode.modified.ms())}};
  if (inode.is_directory()) {
    lines.push_back({"tree", amount(usage.inodes, "inode", usage.bytes)});
  } else {
    lines.push_back({"size", format_size(inode.size)});
    lines.push_back({"stored", amount(inode.extents, "extent", inode.stored_bytes)});
  }
  // It costs a query for each file, which a lone pool is not worth.
  if (volume::Layout::decode(volume.description().pool).pools.size() < 2) return;
  for (const auto& [pool, bytes] : measure_pools(volume, spot)) {
    json["in_pools"][pool] = bytes;
    lines.push_back({"pool " + pool, format_size(bytes)});
  }
}

}  // namespace

int run_volume_list(const Context& context) {
  Json list = Json::array();
  Lines lines = {{"NAME", "CREATED", "TRASH", "POOL"}};
  for (const volume::Description& volume : catalog_of(context).list()) {
    list.emplace_back(settings_of(volume))["ready"] = volume.is_ready;
    lines.push_back({volume.name, volume.is_ready ? format_time(volume.created_ms) : "unfinished",
                     format_trash_time(volume.trash),
                     volume::Layout::decode(volume.pool).summary()});
  }
  context.json ? print_json({{"volumes", list}}) : print_table(lines);
  return 0;
}

int run_volume_info(const Context& context, const ClusterArguments& arguments) {
  const VolumeTarget target(arguments.first);
  volume::Volume volume = open_volume(context, target.name);
  const volume::Spot spot = find_spot(volume, target.path);
  Json json;
  Lines lines;
  spot.path.empty() ? describe_volume(volume, json, lines)
                    : describe_inode(volume, spot, json, lines);
  const std::vector<volume::ListedQuota> quotas = list_quotas(volume, spot);
  json["quotas"] = quotas_as_json(quotas);
  if (quotas.size() > 1) lines.push_back({"quotas", format_count(quotas.size())});
  json["attachments"] = Json::array();
  for (const auto& [path, place, refreshed_ms] : list_attachments(volume, spot)) {
    json["attachments"].push_back(
        {{"path", path},
         {"place", place},
         {"refreshed", refreshed_ms == 0 ? Json() : Json(format_time(refreshed_ms))}});
    lines.push_back({"attachment", fmt::format("{} at /{}", place, path)});
  }
  context.json ? print_json(json) : print_table(lines);
  return 0;
}

}  // namespace headrace
