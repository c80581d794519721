#include "frontend/nfs/doors.h"

#include <algorithm>

#include "base/settings.h"
#include "base/text.h"
#include "frontend/gateway/text.h"
#include "volume/paths.h"

namespace headrace::nfs {
namespace {

using namespace volume;

constexpr uint16_t kFirstUsersPort = 1024;
const std::vector<std::string> own_host{
    "/ 127.0.0.0/8(rw,insecure,no_root_squash) ::1(rw,insecure,no_root_squash)"};

Id directory_at(const Volume& volume, std::string_view path) {
  const Trail trail = volume.tables().get([&](Scope& scope) {
    named_inode(scope, kRoot);
    return resolve(scope, Path::parse(path, false));
  });
  if (!trail.is_directory()) throw Refusal(S_ISDIR(trail.type()) ? ENOENT : ENOTDIR, path);
  return trail.id();
}

gateway::Denial denial(std::string_view why) { return gateway::Denial({Code::kDenied, "{}", why}); }

}  // namespace

Doors::Doors(gateway::Gateway& gateway, const ListenAddress& address)
    : gateway_(gateway),
      is_by_default_(gateway.options().exports.empty()),
      exports_(parse_exports(is_by_default_ ? own_host : gateway.options().exports)) {
  if (is_by_default_ && !(address.is_loopback && gateway.is_open(*gateway.snapshot()))) {
    throw Error(Code::kUsage,
                "NFS has no keys, so --nfs needs --export, unless the node has no key and serves "
                "only loopback")
        .with_hint("say which network may have what: --export '/VOLUME 10.0.0.0/8(rw)'");
  }
}

bool Doors::knows(const Peer& peer) const {
  return std::ranges::any_of(exports_, [&](const Export& one) { return one.has_address(peer); });
}

std::map<std::string, std::string> Doors::offers_to(const Peer& peer) const {
  std::map<std::string, std::string> offers;
  if (is_by_default_ && !gateway_.is_open(*gateway_.snapshot())) return offers;
  for (const Description& volume : gateway_.volumes().catalog().list()) {
    for (const Export& one : exports_) {
      if (volume.is_ready && one.has_address(peer) &&
          (one.volume.empty() || one.volume == volume.name))
        offers.try_emplace("/" + volume.name + one.path, one.network);
    }
  }
  return offers;
}

const Export& Doors::choose(const Peer& peer, std::string_view volume,
                            const std::function<bool(const Export&)>& fits) const {
  const auto found = std::ranges::find_if(exports_, [&](const Export& one) {
    return (one.volume.empty() || one.volume == volume) && one.has_address(peer) && fits(one);
  });
  if (found == exports_.end()) throw denial("no export offers it to that address");
  if (found->needs_low_port && peer.port >= kFirstUsersPort)
    throw denial("it comes from a port over 1023, and the export is not `insecure`");
  const gateway::Caller caller{.known = gateway_.snapshot(), .zone = gateway_.zone()};
  if (is_by_default_ && !gateway_.is_open(*caller.known))
    throw denial("the node now has keys, so it needs --export");
  // A handle has no path, so a rule on any part holds for the whole.
  if (caller.has_rules_in(volume, found->path, true))
    throw denial("a rule keeps some of the export in another zone");
  return *found;
}

std::string Doors::mount(const Peer& peer, std::string_view path) {
  std::string handle;
  try {
    const Path whole = Path::parse(path, false);
    if (whole.names.empty()) throw denial("a path starts with a volume's name");
    const std::string below = Trail{.missing = {whole.names.begin() + 1, whole.names.end()}}.text();
    const Export& terms = choose(peer, whole.names[0], [&](const Export& one) {
      return (below + "/").starts_with(one.path + "/");
    });
    gateway_.volumes().use(whole.names[0], [&](const gateway::Open& volume) {
      const Description& description = volume->description();
      handle = Handle{key_of(description), key_of(terms.path), directory_at(*volume, terms.path),
                      directory_at(*volume, below)}
                   .signed_for(description);
    });
  } catch (const gateway::Denial& why) {
    // The protocol has no room for a reason.
    warn(fmt::format("NFS: {} may not mount {}: {}", peer.text(), quote(path), why.what()));
    throw;
  } catch (const gateway::NoSuchVolume&) {
    throw Refusal(ENOENT, path);
  }
  return handle;
}

std::string Doors::volume_of(uint64_t key) {
  std::unique_lock lock(mutex_);
  if (const auto found = names_.find(key); found != names_.end()) return found->second;
  lock.unlock();
  std::map<uint64_t, std::string> names;
  for (const Description& volume : gateway_.volumes().catalog().list())
    names[key_of(volume)] = volume.name;
  lock.lock();
  names_ = std::move(names);
  if (const auto found = names_.find(key); found != names_.end()) return found->second;
  throw Refusal(ESTALE, "a handle");
}

void Doors::enter(const Peer& peer, std::string_view handle, const Work& work) {
  const Handle parsed = Handle::parse(handle);
  const std::string name = volume_of(parsed.volume);
  const Export& terms =
      choose(peer, name, [&](const Export& one) { return key_of(one.path) == parsed.exported; });
  try {
    gateway_.volumes().use(name, [&](const gateway::Open& volume) {
      if (!gateway::is_same_secret(handle, parsed.signed_for(volume->description()))) {
        directory_at(*volume,
                     "");  // It may be an earlier volume of that name, which this finds out.
        throw Refusal(ESTALE, "a handle");
      }
      work(volume, terms, parsed);
    });
  } catch (const gateway::NoSuchVolume&) {
    throw Refusal(ESTALE, name);
  }
}

}  // namespace headrace::nfs
