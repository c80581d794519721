#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "base/toml.h"
#include "cli/cluster_commands.h"
#include "cli/gateways.h"
#include "frontend/api/api.h"
#include "frontend/api/transfers.h"
#include "node/volume_holds.h"
#include "open/opener.h"
#include "store/links.h"
#include "store/set/member.h"
#include "volume/upkeep.h"

namespace headrace {
namespace {

constexpr Duration kGrace = std::chrono::seconds(2);

// Only once all origins are known, since the zone and an origin may come from different settings.
void complete_origins(std::vector<node::OriginOptions>& origins, const std::string& zone) {
  if (std::ranges::none_of(origins, is_in_volume, &node::OriginOptions::place))
    origins.push_back({std::string(kVolumeScheme)});
  for (node::OriginOptions& origin : origins) {
    if (origin.zone.empty()) origin.zone = zone;
  }
}

// Flags go before the file, and that before the environment.
node::Options options_of(const Context& context, ClusterArguments arguments) {
  node::Options options;
  const CacheOptions cache = resolve(CacheSettings());
  options.cache_dir = cache.dir;
  options.disk_bytes = cache.disk_bytes;
  options.ca_file = cluster::resolve({.nodes = "none"}).ca_file;
  if (const auto zone = environment("HEADRACE_ZONE"))
    options.zone = check_plain_name("HEADRACE_ZONE", *zone);
  std::string origin_zone;
  const auto apply = [&](const Field& settings, const std::string& folder) {
    apply_settings(settings, folder, options);
    if (const auto zone = settings.find("origin_zone")) origin_zone = read_plain_name(*zone);
  };
  if (const auto config = arguments.values.extract("config")) {
    const Place file = context.opener(config.mapped());
    apply(parse_toml(file.read(kMiB), file.key), file.parent().key);
  }
  Json flags = as_request(
      arguments, {"weight", "copies", "reads_per_copy", "max_connections", "decode_workers"});
  flags["origins"] = arguments.lists["origin"];
  flags["disks"] = arguments.lists["disks"];
  flags["prices"] = arguments.lists["prices"];
  flags["s3_domains"] = arguments.lists["s3_domains"];
  flags["exports"] = arguments.lists["exports"];
  if (arguments.flags.contains("trust-user-names")) flags["trust_user_names"] = true;
  apply(Field::adopt(flags, "serve", Code::kUsage), std::filesystem::current_path());
  complete_origins(options.origins, origin_zone);
  options.catalog = db::catalog_or_default(options.catalog);
  if (options.server.certificate_file.empty() != options.server.key_file.empty())
    throw Error(Code::kUsage, "--tls-cert and --tls-key go together");
  return options;
}

// Before any thread starts, so that all of them leave these signals to `sigtimedwait`.
sigset_t prepare_process() {
  sigset_t stops;
  sigemptyset(&stops);
  for (const int number : {SIGINT, SIGTERM}) sigaddset(&stops, number);
  ::pthread_sigmask(SIG_BLOCK, &stops, nullptr);
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = std::min<rlim_t>(files.rlim_max, 1U << 20U);
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  // Or else each of many threads keeps what it once needed.
  ::mallopt(M_ARENA_MAX, 4);
  // Or else the heap shrinks and grows again with every request.
  ::mallopt(M_TRIM_THRESHOLD, 2 * kMiB);
  ::mallopt(M_MMAP_THRESHOLD, 512 * kKiB);
  return stops;
}

}  // namespace

int run_serve(const Context& context, const ClusterArguments& arguments) {
  const node::Options options = options_of(context, arguments);
  const cluster::Key key =
      cluster::resolve({.nodes = "none", .access_key = context.cluster.access_key}).key;
  if (key.access.empty() != key.secret.empty())
    throw Error(Code::kUsage, "HEADRACE_ACCESS_KEY and HEADRACE_SECRET_KEY go together");
  const sigset_t stops = prepare_process();
  set_own_zone(options.zone);
  HttpServer server(options.server);
  node::Node node(options, server, key, make_opener_with(options.catalog));
  web::Overview overview(node, make_opener());
  api::Api api(node, overview);
  api::Transfers transfers(node, std::bind_front(&api::Api::handle, &api));
  Gateways gateways(node);
  if (!server.address().is_loopback && options.server.certificate_file.empty())
    warn("with no --tls-cert, data crosses the network in the clear");
  server.start(std::bind_front(&api::Transfers::handle, &transfers));
  node.sync_others();
  const volume::Upkeep upkeep(options.catalog, make_opener());
  const node::VolumeHolds holds(node.site());
  const cluster::Member& self = node.site().self;
  Json ready = gateways.start();
  ready.update({{"url", self.url.origin()},
                {"listen", server.address().text()},
                {"id", self.id},
                {"zone", self.zone}});
  if (const std::string provider = api::Transfers::provider_of(options); !provider.empty())
    ready["rdma"] = provider;
  fmt::print("{}\n", dump_json(ready));
  static_cast<void>(std::fflush(stdout));
  for (const timespec pause{0, 100'000'000};
       !node.has_drained() && ::sigtimedwait(&stops, nullptr, &pause) < 0;) {
  }
  node.leave();
  gateways.stop(kGrace);
  server.stop(kGrace);
  return 0;
}

}  // namespace headrace
