// What an inode says of itself, and its extended attributes.
#pragma once

#include "volume/volume.h"

namespace headrace::volume {

inline constexpr size_t kLargestAttributeBytes = 64 * kKiB;
// Of all the names of one inode, each with a NUL: as much as Linux can list.
inline constexpr size_t kMostAttributeNameBytes = 64 * kKiB;

struct Changes {
  std::optional<uint32_t> permissions;
  std::optional<uint32_t> uid;
  std::optional<uint32_t> gid;
  std::optional<uint64_t> size;
  std::optional<Time> accessed;
  std::optional<Time> modified;
};

// This process's pending writes are committed first where their order matters.
Inode change(Volume& volume, Id id, const Changes& changes);
// As part of an operation for `edit_file`.
Inode& change(Edit& edit, Id id, const Changes& changes);

enum class Setting : std::uint8_t { kAny, kCreate, kReplace };

// An absent one is refused with ENODATA.
std::string get_attribute(const Volume& volume, Id id, std::string_view name);
std::vector<std::string> list_attributes(const Volume& volume, Id id);
void set_attribute(Volume& volume, Id id, std::string_view name, std::string_view value,
                   Setting how = Setting::kAny);
void remove_attribute(Volume& volume, Id id, std::string_view name);

// As parts of a larger operation, with no limits and no change to the inode. The names of
// Headrace's own start with "headrace.", and no protocol shows them as attributes.
void put_attribute(Edit& edit, Id id, std::string_view name, std::string_view value);
void drop_attribute(Edit& edit, Id id, std::string_view name);
std::optional<std::string> read_attribute(Scope& scope, Id id, std::string_view name);
// Of those that have it.
std::map<Id, std::string> read_attributes(Scope& scope, std::span<const Id> ids,
                                          std::string_view name);

}  // namespace headrace::volume
