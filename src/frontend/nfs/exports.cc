#include "frontend/nfs/exports.h"

#include <arpa/inet.h>

#include <algorithm>

#include "base/text.h"
#include "frontend/gateway/text.h"
#include "store/s3/encoding.h"

namespace headrace::nfs {
namespace {

constexpr unsigned kAllBits = 128;
constexpr unsigned kMappedBits = 96;
constexpr size_t kMostExports = 4096;

template <typename... Args>
Error complaint(fmt::format_string<Args...> format, Args&&... args) {
  return {Code::kUsage, format, std::forward<Args>(args)...};
}

void read_network(const std::string& text, Export& into) {
  const std::string host = text.substr(0, text.find('/'));
  const bool is_v4 = host.find(':') == std::string::npos;
  const unsigned skipped = is_v4 ? kMappedBits : 0;
  const uint64_t bits = host == text
                            ? kAllBits - skipped
                            : s3::parse_number(text.substr(host.size() + 1)).value_or(kNever);
  if (::inet_pton(AF_INET6, ((is_v4 ? "::ffff:" : "") + host).c_str(), into.address.data()) != 1 ||
      bits > kAllBits - skipped) {
    throw complaint("{} is no address, or network such as 10.0.0.0/8", quote(text));
  }
  into.network = text;
  into.bits = skipped + static_cast<unsigned>(bits);
}

uint32_t id_in(std::string_view option) {
  const uint64_t id = s3::parse_number(option.substr(option.find('=') + 1)).value_or(kNever);
  if (id >= UINT32_MAX) throw complaint("{} needs a number", quote(option));
  return static_cast<uint32_t>(id);
}

void read_option(std::string_view option, Export& into) {
  if (option == "ro" || option == "rw") {
    into.is_writable = option == "rw";
  } else if (option == "secure" || option == "insecure") {
    into.needs_low_port = option == "secure";
  } else if (option == "root_squash" || option == "no_root_squash") {
    if (into.squash != Squash::kAll)
      into.squash = option == "root_squash" ? Squash::kRoot : Squash::kNone;
  } else if (option == "stable") {
    into.is_stable = true;
  } else if (option == "all_squash") {
    into.squash = Squash::kAll;
  } else if (option.starts_with("anonuid=")) {
    into.anonymous_uid = id_in(option);
  } else if (option.starts_with("anongid=")) {
    into.anonymous_gid = id_in(option);
  } else if (option != "sync" && option != "no_subtree_check" && option != "sec=sys") {
    throw complaint(
        "{} is not one of ro, rw, stable, secure, insecure, root_squash, no_root_squash, "
        "all_squash, "
        "anonuid and anongid",
        quote(option));
  }
}

// Takes it from the start of `line`. It may be in quotes.
Export read_directory(std::string_view& line) {
  const bool is_quoted = line.starts_with('"');
  line.remove_prefix(is_quoted ? 1 : 0);
  std::string_view path = line.substr(0, line.find(is_quoted ? '"' : ' '));
  line.remove_prefix(std::min(path.size() + 1, line.size()));
  if (!path.starts_with('/') || path.size() > volume::kLongestPath)
    throw complaint("it must start with /VOLUME, /VOLUME/DIRECTORY or /");
  Export one;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name == "." || name == "..") throw complaint("its path cannot hold {}", quote(name));
    if (!name.empty())
      one.volume.empty() ? one.volume.assign(name) : one.path.append("/").append(name);
  }
  return one;
}

void read_line(std::string line, std::vector<Export>& exports) {
  std::ranges::replace(line, '\t', ' ');
  std::string_view rest = s3::trimmed(line);
  const Export directory = read_directory(rest);
  const std::vector<std::string_view> clients = gateway::split_at(' ', rest);
  if (clients.empty()) throw complaint("it names no network");
  for (const std::string_view client : clients) {
    Export& one = exports.emplace_back(directory);
    one.number = exports.size();
    const size_t open = client.find('(');
    if (open == 0 || (open != std::string_view::npos && !client.ends_with(')')))
      throw complaint("options follow their network in brackets, with no space");
    read_network(std::string(client.substr(0, open)), one);
    if (open == std::string_view::npos) continue;
    const std::string options = lower_case(client.substr(open + 1, client.size() - open - 2));
    for (const std::string_view option : gateway::split_at(',', options)) read_option(option, one);
  }
  if (exports.size() > kMostExports) throw complaint("there may be 4,096 networks in all");
}

}  // namespace

bool Export::has_address(const Peer& peer) const {
  for (unsigned at = 0; at < bits; at += 8) {
    const unsigned differing = address.at(at / 8) ^ peer.address.at(at / 8);
    if (differing >> (8 - std::min(8U, bits - at)) != 0) return false;
  }
  return true;
}

volume::User Export::user_for(const std::optional<volume::User>& claimed) const {
  if (!claimed || squash == Squash::kAll) return {anonymous_uid, anonymous_gid};
  volume::User user = *claimed;
  const auto squashed = [this](uint32_t id, uint32_t anonymous) {
    return id == UINT32_MAX || (id == 0 && squash == Squash::kRoot) ? anonymous : id;
  };
  user.uid = squashed(user.uid, anonymous_uid);
  user.gid = squashed(user.gid, anonymous_gid);
  for (uint32_t& group : user.groups) group = squashed(group, anonymous_gid);
  return user;
}

std::vector<Export> parse_exports(std::span<const std::string> lines) {
  std::vector<Export> exports;
  for (const std::string& line : lines) {
    try {
      read_line(line, exports);
    } catch (const Error& error) {
      throw complaint("the export {}: {}", quote(line), error.what())
          .with_hint("one looks like '/corpus 10.0.0.0/8(rw) 192.168.1.7(ro)'");
    }
  }
  std::ranges::sort(exports, std::greater(), [](const Export& one) {
    return std::tuple(one.path.size(), !one.volume.empty(), one.bits, ~one.number);
  });
  return exports;
}

}  // namespace headrace::nfs
