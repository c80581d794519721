#include "open/address.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "store/place.h"

namespace headrace {
namespace {

std::string absolute_path(std::string typed) {
  if (typed == "~" || typed.starts_with("~/")) {
    if (const char* home = std::getenv("HOME")) typed.replace(0, 1, home);
  }
  std::error_code failure;
  std::filesystem::path path;
  for (const auto& part : std::filesystem::absolute(typed, failure)) {
    if (part == "..") {  // After a link, ".." is the parent of its target.
      const auto real = std::filesystem::canonical(path, failure);
      path = (failure ? path : real).parent_path();
      failure.clear();
    } else if (part != "." && !part.empty()) {
      path /= part;
    }
  }
  if (failure) throw system_error(failure.value(), "find", typed);
  return path;
}

// A '?' is also a wildcard, so only a last "?word=" starts an option. Its value is never shown: it
// may be a secret that was pasted with a URL.
std::string take_option(std::string& url, std::string_view known) {
  const size_t mark = url.rfind('?');
  const size_t equals = url.find('=', mark);
  if (equals == std::string::npos) return "";
  const std::string name = url.substr(mark + 1, equals - mark - 1);
  const auto in_word = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (name.empty() || !std::ranges::all_of(name, in_word)) return "";
  std::string value = url.substr(equals + 1);
  url.resize(mark);
  if (lower_case(name) != known || value.find('&') != std::string::npos) {
    throw Error(Code::kUsage, "{}: the one option of such a place is ?{}=NAME", url, known)
        .with_hint(fmt::format("if the '?' is part of the name, end the place with ?{}=", known));
  }
  return value;
}

// `top_bytes` is how much of the key names the volume or the disk.
void check_stays_inside(const std::string& key, size_t top_bytes, std::string_view noun) {
  const std::filesystem::path path = "./" + key.substr(std::min(top_bytes, key.size()));
  if (*path.lexically_normal().begin() == "..")
    throw Error(Code::kUsage, "{}: leads out of the {}", printable(key), noun);
}

std::string_view noun_of_root(Address::Kind kind) {
  if (kind == Address::Kind::kS3) return "bucket";
  if (kind == Address::Kind::kDisk) return "node";
  return kind == Address::Kind::kVolume ? "volume" : "name node";
}

Address parse_url_address(std::string url) {
  const size_t start = url.find("://") + 3;
  const std::string scheme = lower_case(url.substr(0, start - 3));
  url.replace(0, scheme.size(), scheme);
  const size_t at_sign = url.rfind('@');
  const size_t first_mark = url.find_first_of("/@", start);
  // A secret key may hold a '/', but no bucket's name a ':'.
  if (at_sign != std::string::npos &&
      (url[first_mark] == '@' || (scheme == "s3" && url.find(':', start) < first_mark))) {
    throw Error(Code::kUsage, "{}://{}: a place holds no user name or key", scheme,
                url.substr(at_sign + 1))
        .with_hint("for S3 use ?profile=NAME, and for HDFS ?user=NAME");
  }
  Address address;
  if (scheme == "s3") {
    address = {.kind = Address::Kind::kS3, .option = take_option(url, "profile")};
  } else if (scheme == "webhdfs" || scheme == "swebhdfs") {
    address = {.kind = Address::Kind::kWebHdfs, .option = take_option(url, "user")};
  } else if (scheme == "disk" || scheme == "disks") {
    address = {.kind = Address::Kind::kDisk};
  } else if (scheme == "headrace") {
    address = {.kind = Address::Kind::kVolume};
  } else {
    throw Error(Code::kUnsupported,
                "{}: places are paths, s3://, webhdfs://, disk:// and headrace://",
                url.substr(0, url.find('?')))
        .with_hint(
            scheme == "hdfs"
                ? "use webhdfs:// and the name node's HTTP port, usually 9870"
                : "a service that speaks S3 is reached with s3://BUCKET and AWS_ENDPOINT_URL");
  }
  address.root = url.substr(0, url.find('/', start));
  if (address.root.size() == start) {
    throw Error(Code::kUsage, "{}: names no {}", url, noun_of_root(address.kind));
  }
  address.key = url.substr(0, url.find_last_not_of('/') + 1);
  if (address.kind == Address::Kind::kVolume)
    check_stays_inside(address.key, address.root.size(), "volume");
  if (address.kind == Address::Kind::kDisk) {
    const size_t name = address.key.find_first_not_of("/.", address.root.size());
    check_stays_inside(address.key, address.root.size(), "disk");
    check_stays_inside(address.key, address.key.find('/', name), "disk");
  }
  if (address.kind != Address::Kind::kS3) {  // A file system, in which "a//b" is "a/b".
    const std::filesystem::path path = address.key.substr(address.root.size());
    address.key = address.root + path.lexically_normal().string();
    address.key.resize(address.key.find_last_not_of('/') + 1);
  }
  return address;
}

}  // namespace

Address parse_address(const std::string& typed) {
  const std::string text = typed.starts_with("file://") ? typed.substr(7) : typed;
  if (text.empty() || text.find('\0') != std::string::npos) {
    throw Error(Code::kUsage, "{} is not a path", quote(typed));
  }
  return has_scheme(text) ? parse_url_address(text) : Address{.key = absolute_path(text)};
}

}  // namespace headrace
