// How the store of a volume shows what is neither a file nor a folder. A link to a file is shown as
// that file. The rest have one of two versions that no object has.
#pragma once

#include "store/store.h"

namespace headrace {

inline constexpr std::string_view kVolumeScheme = "headrace://";

// Of a link to a folder, which is a folder that `walk` does not enter; and of one that leads
// nowhere, which is an empty file that cannot be opened.
inline constexpr std::string_view kLinkVersion = "link";
// Of a pipe, a socket or a device, which cannot be opened either.
inline constexpr std::string_view kSpecialVersion = "special";

inline bool is_in_volume(std::string_view key) { return key.starts_with(kVolumeScheme); }

// "headrace://NAME", of a key that is in a volume.
inline std::string_view volume_root_of(std::string_view key) {
  return key.substr(0, key.find('/', kVolumeScheme.size()));
}

inline bool is_link(const ObjectInfo& entry) {
  return entry.version == kLinkVersion && is_in_volume(entry.key);
}

inline bool is_special(const ObjectInfo& entry) {
  return entry.version == kSpecialVersion && is_in_volume(entry.key);
}

}  // namespace headrace
