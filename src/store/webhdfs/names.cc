#include "store/webhdfs/names.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace headrace::webhdfs {
namespace {

// Hadoop would put U+FFFD in place of other bytes, and so give two names one file.
bool is_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const auto first = static_cast<uint8_t>(text[at++]);
    const int length = std::countl_one(first);
    if (length == 0) continue;
    if (length == 1 || length > 4) return false;
    uint32_t letter = first & (0x7fU >> length);
    for (int i = 1; i < length; ++i, ++at) {
      if (at == text.size() || std::countl_one(static_cast<uint8_t>(text[at])) != 1) return false;
      letter = (letter << 6U) | (static_cast<uint8_t>(text[at]) & 0x3fU);
    }
    const uint32_t least = length == 2 ? 0x80 : 1U << ((5 * length) - 4);
    if (letter < least || letter > 0x10ffff || letter / 0x800 == 0xd800 / 0x800) return false;
  }
  return true;
}

}  // namespace

std::vector<Url> name_nodes_of(const std::string& root) {
  const bool has_tls = root.starts_with("swebhdfs://");
  std::vector<Url> nodes;
  for (size_t at = root.find("://") + 3, end = 0; at <= root.size(); at = end + 1) {
    end = std::min(root.find(',', at), root.size());
    const std::string typed = root.substr(at, end - at);
    std::string text = (has_tls ? "https://" : "http://") + typed;
    if (typed.find(':') == std::string::npos || typed.ends_with(']')) {
      text += has_tls ? ":9871" : ":9870";
    }
    const std::optional<Url> url = parse_url(text);
    if (!url || typed.empty() || typed.ends_with(':') ||
        typed.find_first_of("?#") != std::string::npos) {
      throw Error(Code::kUsage, "{}: a name node is HOST or HOST:PORT, with commas between several",
                  printable(root.substr(0, root.find('?'))));
    }
    nodes.push_back(*url);
  }
  return nodes;
}

std::string path_of(const std::string& root, const std::string& key) {
  const std::string folder = key + "/";
  if (!folder.starts_with(root + "/")) throw Error(Code::kInvalid, "{}: is not in {}", key, root);
  std::string path = key.size() == root.size() ? "/" : key.substr(root.size());
  const auto refuse = [&key](std::string_view what) {
    return Error(Code::kInvalid, "{}: a name in HDFS cannot {}", printable(key), what);
  };
  if (path.find(':') != std::string::npos) throw refuse("hold ':'");
  if (!is_utf8(path) || path.find('\0') != std::string::npos) throw refuse("be other than text");
  for (const char* name : {"/./", "/../"}) {
    if (folder.find(name, root.size()) != std::string::npos) throw refuse("be '.' or '..'");
  }
  return path;
}

}  // namespace headrace::webhdfs
