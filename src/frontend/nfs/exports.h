// What is offered to whom. NFS has no keys: a client is known by its address, and is believed about
// its users.
#pragma once

#include "net/listener.h"
#include "volume/access.h"

namespace headrace::nfs {

inline constexpr uint32_t kNobody = 65534;

enum class Squash : std::uint8_t { kNone, kRoot, kAll };

// One directory, to one network.
struct Export {
  std::string volume;  // Empty for each of them.
  std::string path;    // Empty for the root, or with a '/' before each name.
  std::string network;
  std::array<uint8_t, 16> address{};
  unsigned bits = 0;
  size_t number = 0;  // In the order of writing.

  bool is_writable = false;
  bool is_stable = false;      // No write is left unstable.
  bool needs_low_port = true;  // Only the client's root can send from one.
  Squash squash = Squash::kRoot;
  uint32_t anonymous_uid = kNobody;
  uint32_t anonymous_gid = kNobody;

  bool has_address(const Peer& peer) const;
  volume::User user_for(const std::optional<volume::User>& claimed) const;
};

// From lines as in /etc/exports. The most specific path comes first, and for one path the smallest
// network. Throws kUsage.
std::vector<Export> parse_exports(std::span<const std::string> lines);

}  // namespace headrace::nfs
