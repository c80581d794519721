#include "volume/multipart.h"

#include <algorithm>
#include <charconv>

namespace headrace::volume {
namespace {

using std::chrono::milliseconds;

// No name has a '/', so no other removed inode has such a label.
constexpr std::string_view kUploadLabel = "multipart/";
constexpr size_t kIdLetters = 32;
// Between the end of its life and when garbage collection may touch it.
constexpr int64_t kMarginMs = 3'600'000;

constexpr std::string_view kByLabel =
    " WHERE removed_ms > 0 AND parent = 0 AND name > $1 AND name < $2";

std::string label_of(const Multipart& upload) {
  return fmt::format("{}{}{}{}", kUploadLabel, upload.key, '\0', upload.id());
}

std::string label_of(const Multipart& upload, uint32_t number) {
  return fmt::format("part/{:x}/{:05}", upload.inode, number);
}

bool is_open(const Inode& inode, const Multipart& upload, int64_t now_ms) {
  return inode.links == 0 && inode.parent == 0 && inode.name == label_of(upload) &&
         inode.removed_ms - kMarginMs > now_ms;
}

// Garbage collection takes them apart.
void drop_parts(Edit& edit, const Multipart& upload, uint32_t after, uint32_t before) {
  edit.writing()
      .at(upload.inode)
      .post(fmt::format("UPDATE @inodes SET name = $3, removed_ms = 1{}", kByLabel),
            {db::Bytes{label_of(upload, after)}, db::Bytes{label_of(upload, before)},
             db::Bytes{"upload"}});
}

}  // namespace

std::string Multipart::id() const { return fmt::format("{:016x}{:016x}", begun_ns, inode); }

std::optional<Multipart> Multipart::parse(std::string key, std::string_view id) {
  if (id.size() != kIdLetters) return std::nullopt;
  Multipart upload{std::move(key)};
  std::from_chars(id.data(), id.data() + (kIdLetters / 2), upload.begun_ns, 16);
  std::from_chars(id.data() + (kIdLetters / 2), id.data() + kIdLetters, upload.inode, 16);
  if (upload.id() != id || upload.inode >= Id{1} << 62) return std::nullopt;
  return upload;
}

Multipart begin_multipart(Edit& edit, Id id, std::string key) {
  Multipart upload{std::move(key), edit.now_ns(), id};
  add_nameless(edit, id, label_of(upload),
               edit.now_ms() + (kMultipartLife / milliseconds(1)) + kMarginMs);
  return upload;
}

bool is_open(Scope& scope, const Multipart& upload) {
  const std::optional<Inode> inode = read_inode(scope, upload.inode);
  return inode && is_open(*inode, upload, scope.transaction().now_ms());
}

bool take_if_open(Edit& edit, const Multipart& upload) {
  return edit.exists(upload.inode) && is_open(edit.take(upload.inode), upload, edit.now_ms());
}

std::vector<Multipart> list_multiparts(Scope& scope, std::string_view prefix,
                                       const std::string& key, std::string_view id, size_t most) {
  const std::string first = fmt::format("{}{}", kUploadLabel, prefix);
  const std::string after =
      std::max(first, fmt::format("{}{}{}{}", kUploadLabel, key, '\0', id.empty() ? "~" : id));
  // Keys are UTF-8, which has no such byte.
  const std::string end = first + '\xff';
  std::set<std::string> labels;
  for (const Range& range : scope.tables().ranges()) {
    for (const db::Row& row :
         scope.range(range.number)
             .query(fmt::format(
                        "SELECT name FROM @inodes{} AND removed_ms > $3 ORDER BY name LIMIT $4",
                        kByLabel),
                    {db::Bytes{after}, db::Bytes{end}, scope.transaction().now_ms() + kMarginMs,
                     most})) {
      labels.insert(row.text(0).substr(kUploadLabel.size()));
    }
  }
  std::vector<Multipart> uploads;
  for (const std::string& label : labels) {
    const size_t mark = label.find('\0');
    auto upload = Multipart::parse(label.substr(0, mark), std::string_view(label).substr(mark + 1));
    if (upload && uploads.size() < most) uploads.push_back(std::move(*upload));
  }
  return uploads;
}

std::vector<Part> list_parts(Scope& scope, const Multipart& upload, uint32_t after, size_t most) {
  std::vector<Part> parts;
  for (const db::Row& row :
       scope.at(upload.inode)
           .query(fmt::format("{}{} ORDER BY name LIMIT $3", kSelectInodes, kByLabel),
                  {db::Bytes{label_of(upload, std::min(after, kMostParts))},
                   db::Bytes{label_of(upload, kMostParts + 1)}, most})) {
    Part& part = parts.emplace_back(Part{.inode = inode_of(row)});
    const std::string& label = part.inode.name;
    std::from_chars(label.data() + label.rfind('/') + 1, label.data() + label.size(), part.number);
  }
  return parts;
}

void add_part(Edit& edit, const Multipart& upload, uint32_t number, Id id) {
  const Tables& tables = edit.reading().tables();
  if (tables.range_of(id).number != tables.range_of(upload.inode).number)
    throw Refusal(ENOSPC, "the range of ids that the upload began in");
  drop_parts(edit, upload, number - 1, number + 1);
  add_nameless(edit, id, label_of(upload, number), edit.take(upload.inode).removed_ms);
}

void join_parts(Edit& edit, const Multipart& upload, std::span<const Part> parts) {
  const RangeRows rows = edit.writing().at(upload.inode);
  Inode& file = edit.change(upload.inode);
  std::vector<db::Value> ids;
  for (const Part& part : parts) {
    rows.post("UPDATE @extents SET inode = $1, at = at + $2 WHERE inode = $3",
              {file.id, file.size, part.inode.id});
    file.size += part.inode.size;
    file.stored_bytes += part.inode.stored_bytes;
    file.extents += part.inode.extents;
    ids.emplace_back(part.inode.id);
  }
  rows.query_in("DELETE FROM @inodes WHERE id", {}, ids);
  rows.query_in("DELETE FROM @xattrs WHERE inode", {}, ids);
  drop_parts(edit, upload, 0, kMostParts + 1);
}

void abort_multipart(Edit& edit, const Multipart& upload) {
  drop_parts(edit, upload, 0, kMostParts + 1);
  drop_nameless(edit, upload.inode);
}

}  // namespace headrace::volume
