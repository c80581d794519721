#include "cluster/disk/disk_wire.h"

#include <nlohmann/json.hpp>

namespace headrace::cluster {

bool is_on_disk(std::string_view typed) {
  return typed.starts_with("disk://") || typed.starts_with("disks://");
}

std::string format_crc(uint32_t crc) { return fmt::format("{:08x}", crc); }

Json disk_entry(const ObjectInfo& entry) {
  Json root = as_json(entry);
  root["version"] = entry.version;
  root["changed_ns"] = std::max<int64_t>(entry.changed_ns, 0);
  return root;
}

ObjectInfo read_disk_entry(const Field& field) {
  ObjectInfo entry = read_object(field);
  entry.changed_ns = static_cast<int64_t>(field["changed_ns"].integer());
  return entry;
}

}  // namespace headrace::cluster
