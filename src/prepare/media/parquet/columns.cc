#include "prepare/media/parquet/columns.h"

#include <algorithm>
#include <set>

#include "base/json.h"
#include "base/text.h"
#include "prepare/media/names.h"
#include "prepare/media/parquet/pages.h"

namespace headrace::parquet {
namespace {

using media::PartKind;
using namespace media_index;

using Elements = std::span<const SchemaElement>;

// Of the first element, with all below it.
size_t subtree_size(Elements elements, const std::string& file) {
  size_t size = 0;
  for (uint64_t open = 1; open > 0; open = open - 1 + elements[size++].children) {
    if (size == elements.size())
      throw Error(Code::kInvalid, "{}: is damaged: its schema is cut short", file);
  }
  return size;
}

// Steps into an element. False if that makes a list of lists.
bool enter(const SchemaElement& element, Leaf& leaf) {
  if (element.repetition != Repetition::kRequired) ++leaf.definition;
  leaf.type = element.type.value_or(Physical::kInt96);
  leaf.logical = element.logical;
  return element.repetition != Repetition::kRepeated || !std::exchange(leaf.is_repeated, true);
}

std::optional<Role> role_of(const Leaf& leaf, const std::string& name) {
  if (leaf.logical == Logical::kOther || leaf.logical == Logical::kList) return std::nullopt;
  if (leaf.type == Physical::kBytes)
    return leaf.logical == Logical::kNone ? Role::kBytes : Role::kString;
  if (leaf.type == Physical::kInt96 || leaf.type == Physical::kFixedBytes) return std::nullopt;
  if (!leaf.is_repeated) return Role::kNumber;
  const bool is_integer = leaf.type == Physical::kInt32 || leaf.type == Physical::kInt64;
  return is_integer && names_actions(name) ? std::optional(Role::kActions) : std::nullopt;
}

// `members` are two leaves, and `column.leaf` is their struct.
bool read_file_struct(Elements members, PartColumn& column) {
  const Leaf parent = column.leaf;
  const size_t bytes = members[0].name == "bytes" ? 0 : 1;
  Leaf& path = column.path.emplace(parent);
  column.leaf.chunk += bytes;
  path.chunk += 1 - bytes;
  return members[bytes].name == "bytes" && members[1 - bytes].name == "path" &&
         enter(members[bytes], column.leaf) && enter(members[1 - bytes], path) &&
         role_of(column.leaf, "") == Role::kBytes && role_of(path, "") == Role::kString &&
         column.leaf.is_repeated == parent.is_repeated && path.is_repeated == parent.is_repeated;
}

// A value or struct<bytes, path>, or a list of either, in any of the forms that lists have had.
std::optional<PartColumn> read_column(Elements elements, size_t chunk) {
  PartColumn column{.name = elements[0].name, .leaf = {.chunk = chunk}};
  enter(elements[0], column.leaf);
  if (elements[0].logical == Logical::kList && elements[0].children == 1) {
    elements = elements.subspan(1);
    if (elements[0].repetition != Repetition::kRepeated || !enter(elements[0], column.leaf))
      return std::nullopt;
    if (elements[0].children == 1) {
      elements = elements.subspan(1);
      if (!enter(elements[0], column.leaf)) return std::nullopt;
    }
  }
  if (elements.size() == 3 && elements[0].children == 2)
    return read_file_struct(elements.subspan(1), column) ? std::optional(column) : std::nullopt;
  const std::optional<Role> role = role_of(column.leaf, column.name);
  if (elements.size() != 1 || !role) return std::nullopt;
  column.role = *role;
  return column;
}

// By column: the JSON of its feature.
std::map<std::string, std::string> read_features(const std::string& text) {
  std::map<std::string, std::string> features;
  try {
    const Field root = Field::parse(text, "features", Code::kInvalid);
    for (const auto& [name, feature] : root["info"]["features"].members())
      features[name] = dump_json(feature.json());
  } catch (const Error&) {
    return {};  // They only name the kind of a value that cannot be read.
  }
  return features;
}

PartKind kind_of(const PartColumn& column, const std::string& feature) {
  const PartKind named = kind_by_name(column.name);
  if (column.role == Role::kString) {
    if (column.leaf.logical == Logical::kJson || last_extension(column.name) == "json")
      return PartKind::kOther;
    return named == PartKind::kSubtitles ? named : PartKind::kText;
  }
  if (column.role == Role::kActions) return PartKind::kActions;
  if (column.role != Role::kBytes) return PartKind::kOther;
  for (const auto& [type, kind] : {std::pair("\"Image\"", PartKind::kImage),
                                   {"\"Video\"", PartKind::kVideo},
                                   {"\"Audio\"", PartKind::kAudio}}) {
    if (feature.find(type) != std::string::npos) return kind;
  }
  return named != PartKind::kOther ? named : media_kind_in(column.name);
}

// False for numbers that cannot be read.
bool check_storage(const Footer& footer, const PartColumn& column, const std::string& file) {
  for (const RowGroup& group : footer.groups) {
    std::string_view odd = unsupported_in(group.chunks[column.leaf.chunk]);
    if (odd.empty() && column.path) odd = unsupported_in(group.chunks[column.path->chunk]);
    if (odd.empty()) continue;
    if (column.role == Role::kNumber) return false;
    throw Error(Code::kUnsupported, "{}, column {}: is stored with {}, which cannot be read", file,
                printable(column.name), odd)
        .with_hint("write it with plain or dictionary encoding, and snappy, zstd, gzip or none");
  }
  return true;
}

void choose_key(std::vector<PartColumn>& columns) {
  for (const std::string_view name : {"__key__", "key", "id"}) {
    const auto found = std::ranges::find(columns, name, &PartColumn::name);
    if (found == columns.end() || found->leaf.is_repeated || found->path) continue;
    found->role = Role::kKey;
    return;
  }
}

}  // namespace

std::vector<PartColumn> choose_columns(const Footer& footer, const std::string& file,
                                       Warnings& warnings) {
  auto features = read_features(footer.features);
  std::vector<PartColumn> columns;
  std::set<std::string> names;
  size_t chunk = 0;
  for (Elements rest = Elements(footer.schema).subspan(1); !rest.empty();) {
    const Elements elements = rest.first(subtree_size(rest, file));
    rest = rest.subspan(elements.size());
    std::optional<PartColumn> column = read_column(elements, chunk);
    chunk += std::ranges::count_if(elements,
                                   [](const SchemaElement& one) { return one.type.has_value(); });
    const std::string& name = elements[0].name;
    // Such as pandas's index, and the address that WebDataset read a sample from.
    if (name != "__key__" && name.starts_with("__") && name.ends_with("__")) continue;
    if (column && !name.empty() && names.insert(name).second &&
        check_storage(footer, *column, file)) {
      column->kind = kind_of(*column, features[name]);
      columns.push_back(std::move(*column));
    } else {
      warnings.add("column", "left out, for a type or an encoding that makes no part",
                   fmt::format("{}, column {}", file, name));
    }
  }
  choose_key(columns);
  if (std::ranges::count(columns, Role::kKey, &PartColumn::role) == std::ssize(columns)) {
    throw Error(Code::kInvalid, "{}: has no column of media, text or numbers that can be read",
                file);
  }
  return columns;
}

}  // namespace headrace::parquet
