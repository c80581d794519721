#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "base/text.h"
#include "cli/cluster_commands.h"
#include "frontend/webhdfs/token.h"
#include "store/local_file.h"
#include "store/webhdfs/token_file.h"

namespace headrace {
namespace {

// Hadoop looks a token up by the server's address, or by its name if it is told to.
std::set<std::string> services_of(const Url& url, const std::string& port) {
  std::set<std::string> services{fmt::format("{}:{}", url.host, port)};
  const addrinfo wanted{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(url.host.c_str(), nullptr, &wanted, &found) != 0) return services;
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    std::array<char, INET_ADDRSTRLEN> text{};
    ::inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(one->ai_addr)->sin_addr, text.data(),
                text.size());
    services.insert(fmt::format("{}:{}", text.data(), port));
  }
  ::freeaddrinfo(found);
  return services;
}

// Nobody else can read it at any moment, and a job that reads it again never finds half.
void write_secret(const std::string& path, std::string_view bytes) {
  std::string temporary = path + ".XXXXXX";
  const int number = ::mkostemp(temporary.data(), O_CLOEXEC);
  if (number < 0) throw system_error(errno, "write", path);
  const Descriptor file(number);
  errno = ENOSPC;
  if (std::cmp_equal(::write(number, bytes.data(), bytes.size()), bytes.size()) &&
      ::fsync(number) == 0 && ::rename(temporary.c_str(), path.c_str()) == 0) {
    return;
  }
  const int problem = errno;
  ::unlink(temporary.c_str());
  throw system_error(problem, "write", path);
}

}  // namespace

int run_token(const Context& context, const ClusterArguments& arguments) {
  const cluster::Key key =
      cluster::resolve({.nodes = "none", .access_key = context.cluster.access_key}).key;
  if (key.access.empty() || key.secret.empty())
    throw Error(Code::kUsage, "a token is made from HEADRACE_ACCESS_KEY and HEADRACE_SECRET_KEY");
  const size_t mark = arguments.first.find("://");
  const std::string scheme = lower_case(arguments.first.substr(0, mark));
  const bool is_secure = scheme == "swebhdfs" || scheme == "https";
  std::optional<Url> url;
  // Under a scheme whose own port is no likely one, so that the port is kept.
  if (mark != std::string::npos && (is_secure || scheme == "webhdfs" || scheme == "http"))
    url = parse_url((arguments.first.find(":443") == std::string::npos ? "https" : "http") +
                    arguments.first.substr(mark));
  if (!url || url->port.empty()) {
    throw Error(Code::kUsage,
                "the gateway must be webhdfs://HOST:PORT or swebhdfs://HOST:PORT, not {}",
                quote(arguments.first));
  }
  const auto ttl = arguments.values.find("ttl");
  const Duration life = ttl == arguments.values.end() ? hdfs_gateway::kTokenLife
                                                      : parse_duration("--ttl", ttl->second);
  const hdfs_gateway::Token token = hdfs_gateway::make_token(key, life, "");
  const std::set<std::string> services = services_of(*url, url->port);
  std::vector<webhdfs::TokenParts> tokens;
  tokens.reserve(services.size());
  for (const std::string& service : services) tokens.push_back(token.parts(is_secure, service));
  const std::string text = webhdfs::url_text(tokens.front());
  const auto output = arguments.values.find("output");
  if (output != arguments.values.end())
    write_secret(output->second, webhdfs::format_token_file(tokens));
  if (context.json) {
    print_json({{"token", text}, {"expires", format_time(token.expires_ms)}});
  } else if (output == arguments.values.end()) {
    fmt::print("{}\n", text);
  }
  return 0;
}

}  // namespace headrace
