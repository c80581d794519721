#include "frontend/api/disks.h"

#include <array>
#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/process.h"
#include "base/text.h"
#include "cluster/disk/disk_wire.h"
#include "node/json_reply.h"
#include "store/capacity.h"
#include "store/local_file.h"

namespace headrace::api {
namespace {

using node::Disk;

constexpr size_t kLongestWriteId = 64;
constexpr uint64_t kLongestIdleMs = uint64_t{1} << 42U;

Reply reply_of(const Call& call, const Json& answer = Json::object()) {
  return node::json_reply(dump_json(answer), call.asker.tenant->name);
}

const std::string& key_of(const Call& call) { return call.parameters.text("key"); }

Reply page_reply(const Call& call, const node::DiskFolder::Page& page) {
  Json entries = Json::array();
  for (const ObjectInfo& entry : page.entries) entries.push_back(cluster::disk_entry(entry));
  return reply_of(call, {{"entries", std::move(entries)}, {"more", page.has_more}});
}

Reply look_up(Disk& disk, const Call& call) {
  const std::optional<ObjectInfo> object = disk.folder.stat(key_of(call));
  return reply_of(call, {{"object", object ? cluster::disk_entry(*object) : Json()}});
}

Reply list(Disk& disk, const Call& call) {
  return page_reply(call, disk.folder.list(key_of(call), call.parameters.text("after")));
}

Reply measure(Disk& disk, const Call& call) {
  const Capacity room = capacity_of_path(disk.folder.path_of(key_of(call)));
  return reply_of(call, {{"total_bytes", room.total_bytes}, {"free_bytes", room.free_bytes}});
}

Reply read(Disk& disk, const Call& call) {
  const uint64_t offset = call.parameters.number("offset");
  const uint64_t length = call.parameters.number("length");
  if (length > cluster::kDiskPartBytes || offset > kNever - length)
    throw Error(Code::kUsage, "a read is of up to {}", format_size(cluster::kDiskPartBytes));
  node::DiskFolder::Expected expected{.version = call.parameters.text("version")};
  if (call.parameters.has("size")) expected.size = call.parameters.number("size");
  auto [file, crc] = disk.folder.read(key_of(call), {offset, offset + length}, expected);
  return {.headers = {{std::string(cluster::kCrcHeader), cluster::format_crc(crc)},
                      {"content-type", "application/octet-stream"}},
          .file = std::move(file)};
}

Reply write(Disk& disk, const Call& call) {
  if (key_of(call).empty()) throw Error(Code::kUsage, "it is the disk's own folder");
  const std::string& id = call.parameters.text("write");
  const bool is_last = !call.parameters.has("more");
  if (id.size() > kLongestWriteId || (id.empty() && !is_last))
    throw Error(Code::kUsage, "a write in parts needs an id, of up to {} bytes", kLongestWriteId);
  if (!call.parameters.has("crc32c")) throw Error(Code::kUsage, "a write needs its crc32c");
  if (lower_case(call.parameters.text("crc32c")) != cluster::format_crc(crc32c(call.body)))
    throw Error(Code::kCorrupt, "the bytes that arrived fail their checksum");
  const std::string version = disk.unfinished.add(
      {.id = id.empty() ? random_id() : id,
       .path = disk.folder.path_of(key_of(call)),
       .offset = call.parameters.number("offset", 0),
       .bytes = call.body,
       .is_last = is_last,
       .if_exists = call.parameters.has("absent") ? IfExists::kFail : IfExists::kReplace});
  return is_last ? reply_of(call, {{"version", version}}) : reply_of(call);
}

Reply drop_write(Disk& disk, const Call& call) {
  if (!call.parameters.has("write"))
    throw Error(Code::kUsage, "this drops an unfinished write: give its id, or use removals");
  disk.unfinished.drop(call.parameters.text("write"));
  return reply_of(call);
}

Reply make_folder(Disk& disk, const Call& call) {
  make_folders(disk.folder.path_of(key_of(call)));
  return reply_of(call);
}

Reply remove(Disk& disk, const Call& call) {
  const Field keys = Field::parse(call.body, "the request", Code::kUsage)["keys"];
  if (keys.json().size() > cluster::kMostDiskRemovals)
    throw keys.complaint(fmt::format("may have at most {}", cluster::kMostDiskRemovals));
  for (const Field& key : keys.elements()) {
    check_interrupt();
    disk.folder.remove(percent_decode(key.text()));
  }
  return reply_of(call);
}

Reply clear_abandoned(Disk& disk, const Call& call) {
  const std::chrono::milliseconds idle(std::min(call.parameters.number("idle_ms"), kLongestIdleMs));
  disk.unfinished.clear_abandoned(disk.folder.path_of(key_of(call)), idle,
                                  call.parameters.has("deep") ? Depth::kTree : Depth::kFolder);
  return reply_of(call);
}

struct Route {
  std::string_view method;
  std::string_view name;
  node::DiskQueue Disk::* queue;
  Reply (*answer)(Disk&, const Call&);
};

constexpr std::array kRoutes{Route{"GET", "stat", &Disk::reads, look_up},
                             Route{"GET", "object", &Disk::reads, read},
                             Route{"GET", "capacity", &Disk::reads, measure},
                             Route{"GET", "entries", &Disk::listings, list},
                             Route{"PUT", "object", &Disk::writes, write},
                             Route{"DELETE", "object", &Disk::writes, drop_write},
                             Route{"POST", "folders", &Disk::writes, make_folder},
                             Route{"POST", "removals", &Disk::writes, remove},
                             Route{"DELETE", "abandoned", &Disk::sweeps, clear_abandoned}};

}  // namespace

bool is_for_disks(const Call& call) { return !call.path.empty() && call.path[0] == "disks"; }

void answer_for_disks(node::Disks& disks, Call call, const Respond& respond) {
  call.asker.tenant->check_admin("use a node's disks");
  if (call.method == "GET" && call.path.size() == 1) {
    node::DiskFolder::Page page;
    for (const std::string& name : disks.names())
      page.entries.push_back({.key = name, .is_folder = true});
    respond(page_reply(call, page));
    return;
  }
  const auto* const route = std::ranges::find_if(kRoutes, [&call](const Route& one) {
    return call.path.size() == 3 && one.method == call.method && one.name == call.path[2];
  });
  if (route == kRoutes.end())
    throw Error(Code::kNotFound, "there is no such route for {} /v1/disks", printable(call.method));
  Disk& disk = disks.named(call.path[1]);
  (disk.*route->queue)
      .post(
          [&disk, route, call = std::make_shared<const Call>(std::move(call))] {
            return route->answer(disk, *call);
          },
          respond);
}

}  // namespace headrace::api
