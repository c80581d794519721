#include "dataset/media/entry.h"

#include "base/text.h"
#include "dataset/media/records.h"

namespace headrace::media_index {
namespace {

void append_ids(std::string& bytes, std::span<const uint32_t> ids) {
  append_sized(bytes, {reinterpret_cast<const char*>(ids.data()), ids.size_bytes()});
}

}  // namespace

const std::string& Entry::spelling(size_t part) const {
  return locations[part].spelling.empty() ? sample.parts[part].name : locations[part].spelling;
}

Place Entry::file(const Place& place, size_t part) const {
  return holder.container == Container::kFolder ? place / member(part) : place;
}

std::string Entry::origin(const Place& place, size_t part) const {
  if (holder.container == Container::kFolder) return printable(file(place, part).key);
  return printable(holder.container == Container::kTar
                       ? fmt::format("{}, member {}", place.key, member(part))
                       : fmt::format("{}, row {}, column {}", place.key, row, spelling(part)));
}

Fingerprint::Fingerprint(std::span<const uint32_t> prefix, std::span<const uint32_t> suffix) {
  std::string bytes;
  append_ids(bytes, prefix);
  append_ids(bytes, suffix);
  digest_.update(bytes);
}

void Fingerprint::add(const Entry& entry) {
  std::string bytes;
  append_sized(bytes, entry.sample.key);
  append_varint(bytes, entry.sample.parts.size());
  for (size_t i = 0; i < entry.sample.parts.size(); ++i) {
    append_part(bytes, entry.sample.parts[i]);  // A problem's wording depends on the libraries.
    bytes += entry.annexes[i].digest;
    append_ids(bytes, entry.annexes[i].tokens);
  }
  digest_.update(bytes);
}

}  // namespace headrace::media_index
