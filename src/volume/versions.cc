#include "volume/versions.h"

#include <algorithm>

#include "volume/attributes.h"
#include "volume/contents.h"
#include "volume/upload.h"

namespace headrace::volume {
namespace {

// No name has a '/', so no other removed inode has such a label.
constexpr std::string_view kLabel = "version/";
constexpr std::string_view kAfterLabels = "version0";

std::string label_of(std::string_view key, std::string_view place) {
  return fmt::format("{}{}{}{}", kLabel, key, '\0', place);
}

std::string end_of(std::string_view key) { return fmt::format("{}{}\x01", kLabel, key); }

// With labels from `first` to before `end`, and of that size unless it is 0.
std::vector<Version> read_versions(Scope& scope, std::string_view first, std::string_view end,
                                   size_t most, size_t label_bytes = 0) {
  const std::string query = fmt::format(
      "{} WHERE removed_ms > 0 AND parent = 0 AND name >= $1 AND name < $2 "
      "AND length(name) {} $3 ORDER BY name LIMIT $4",
      kSelectInodes, label_bytes == 0 ? ">" : "=");
  std::vector<Inode> inodes;
  for (const Range& range : scope.tables().ranges()) {
    for (const db::Row& row :
         scope.range(range.number)
             .query(query, {db::Bytes{first}, db::Bytes{end}, label_bytes, most})) {
      inodes.push_back(inode_of(row));
    }
  }
  std::ranges::sort(inodes, {}, &Inode::name);
  inodes.resize(std::min(inodes.size(), most));
  std::vector<Version> versions;
  versions.reserve(inodes.size());
  for (Inode& inode : inodes) versions.push_back(Version::of(std::move(inode)));
  return versions;
}

std::optional<Version> first_of(std::vector<Version> versions) {
  return versions.empty() ? std::nullopt : std::optional(std::move(versions.front()));
}

}  // namespace

Version Version::of(Inode kept) {
  const size_t mark = kept.name.find('\0');
  if (!kept.name.starts_with(kLabel) || mark == std::string::npos)
    throw Error(Code::kCorrupt, "inode {} is kept as a version, and has no key", kept.id);
  Version version{kept.name.substr(kLabel.size(), mark - kLabel.size()),
                  kept.name.substr(mark + 1)};
  version.inode = std::move(kept);
  return version;
}

std::vector<Version> list_versions(Scope& scope, std::string_view key, std::string_view place,
                                   size_t most) {
  return read_versions(scope, label_of(key, place) + '\0', kAfterLabels, most);
}

std::optional<Version> newest_version(Scope& scope, std::string_view key) {
  return first_of(read_versions(scope, label_of(key, ""), end_of(key), 1));
}

std::optional<Version> version_at(Scope& scope, std::string_view key, std::string_view place) {
  const std::string label = label_of(key, place);
  return first_of(read_versions(scope, label, label + '\0', 1));
}

std::optional<Version> version_by_size(Scope& scope, std::string_view key, size_t place_bytes) {
  const std::string first = label_of(key, "");
  return first_of(read_versions(scope, first, end_of(key), 1, first.size() + place_bytes));
}

Name versions_lock(std::string_view key) { return {kRoot, fmt::format("{}{}", kLabel, key)}; }

Inode& add_version(Edit& edit, Id id, std::string_view key, std::string_view place) {
  return add_nameless(edit, id, label_of(key, place), kKeptMs);
}

bool borrows_bytes(Scope& scope, Id file) {
  std::set<Id> ids;
  for (const db::Row& row :
       scope.at(file).query("SELECT object FROM @extents WHERE inode = $1", {file}))
    ids.insert(row.integer(0));
  ids.erase(0);
  return std::ranges::any_of(read_objects(scope, ids),
                             [](const auto& one) { return one.second.is_foreign; });
}

Inode& imitate(Edit& edit, Id from, Id to) {
  clone(edit, from, {0, kLargestFileBytes}, to, 0);
  for (const db::Row& row :
       edit.reading().at(from).query("SELECT name, value FROM @xattrs WHERE inode = $1", {from})) {
    put_attribute(edit, to, row.text(0), row.text(1));
  }
  const Inode& model = edit.take(from);
  Inode& file = edit.change(to);
  file.modified = model.modified;
  file.mode = S_IFREG | (model.mode & ACCESSPERMS);
  file.uid = model.uid;
  file.gid = model.gid;
  return file;
}

}  // namespace headrace::volume
