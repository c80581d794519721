#include "cluster/settings.h"

#include "base/settings.h"
#include "base/text.h"
#include "intent/intent.h"
#include "store/place.h"
#include "store/s3/encoding.h"

namespace headrace::cluster {
namespace {

std::string chosen(const std::string& given, const char* variable) {
  return std::string(s3::trimmed(given.empty() ? environment(variable).value_or("") : given));
}

}  // namespace

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(','));
    text.remove_prefix(std::min(part.size() + 1, text.size()));
    if (!s3::trimmed(part).empty()) parts.emplace_back(s3::trimmed(part));
  }
  return parts;
}

ClientOptions resolve(const ClusterSettings& settings) {
  ClientOptions options{.zone = chosen(settings.zone, "HEADRACE_ZONE"),
                        .key = {chosen(settings.access_key, "HEADRACE_ACCESS_KEY"),
                                chosen("", "HEADRACE_SECRET_KEY")},
                        .ca_file = chosen(settings.ca_file, "HEADRACE_CA_FILE")};
  if (options.ca_file.empty()) options.ca_file = chosen("", "SSL_CERT_FILE");
  const std::string nodes = chosen(settings.nodes, "HEADRACE_CLUSTER");
  if (lower_case(nodes) == "none") return options;
  for (const std::string& text : split_list(nodes)) {
    const auto url = parse_url(has_scheme(text) ? text : "http://" + text);
    if (!url || url->path != "/" || !url->query.empty()) {
      throw Error(Code::kUsage, "the cluster must be URLs such as http://HOST:7400, not {}",
                  quote(text.substr(text.rfind('@') + 1)));
    }
    options.nodes.push_back(*url);
  }
  if (options.nodes.empty()) return options;
  if (!options.zone.empty()) check_plain_name("the zone", options.zone);
  if (options.key.access.empty() != options.key.secret.empty())
    throw Error(Code::kUsage, "HEADRACE_ACCESS_KEY and HEADRACE_SECRET_KEY go together");
  if (!options.key.access.empty()) check_plain_name("the access key", options.key.access);
  return options;
}

}  // namespace headrace::cluster
