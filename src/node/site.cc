#include "node/site.h"

#include "base/process.h"
#include "base/settings.h"
#include "base/text.h"
#include "cluster/disk/disk_link.h"

namespace headrace::node {
namespace {

constexpr uint64_t kSmallestCache = 8 * kBlockBytes;

}  // namespace

Site::Site(Options given, const Url& url, const Opener& opener)
    : options(std::move(given)),
      catalog(options.catalog),
      folder(options.disk_bytes == 0 ? "" : options.cache_dir),
      origins(options.origins, opener),
      self{.id = folder.id(),
           .url = url,
           .zone = options.zone,
           .weight = options.weight,
           .started_ms = now_ms(),
           .copies = options.copies,
           .origins = origins.describe()},
      caller(std::make_shared<cluster::Caller>(catalog.key(), options.ca_file)),
      cache({.folder = folder.blocks(),
             .disk_bytes =
                 folder.blocks().empty() ? 0 : options.disk_bytes.value_or(folder.default_bytes()),
             .memory_bytes = options.memory_bytes,
             .next_use = [this](uint64_t name, uint64_t index) {
               return outlook.seconds_until(name, index);
             }}) {
  if (std::max(cache.options().disk_bytes, options.memory_bytes) < kSmallestCache) {
    throw Error(Code::kUsage, "a node needs at least {} of --memory or of --cache-size",
                format_size(kSmallestCache));
  }
  cluster::call_disks_as_node(catalog.key(), options.ca_file);
}

uint64_t Site::capacity_bytes() const { return cache.options().disk_bytes + options.memory_bytes; }

std::shared_ptr<const Snapshot> Site::snapshot() const {
  const std::lock_guard lock(mutex_);
  return snapshot_;
}

std::string Site::catalog_problem() const {
  const std::lock_guard lock(mutex_);
  return catalog_problem_;
}

void Site::refresh(Duration within) {
  const auto asked_at = Clock::now() - within;
  const std::lock_guard turn(refreshing_);
  if (started_at_ > asked_at) return;  // Another thread has read it since.
  const auto start = Clock::now();
  std::shared_ptr<const Snapshot> fresh;
  try {
    if (since(started_at_) > options.dead_after / 2) unsteady_until_ = start + options.dead_after;
    fresh = std::make_shared<const Snapshot>(
        catalog.load(*snapshot(), options.dead_after, start >= unsteady_until_, self));
  } catch (const Error& problem) {
    const std::lock_guard lock(mutex_);
    if (catalog_problem_.empty() && problem.code() != Code::kCancelled)
      warn(fmt::format("serving without the catalog: {}", problem.what()));
    catalog_problem_ = problem.what();
    throw;
  }
  started_at_ = start;
  share_out(*fresh);
  shares.follow(*fresh);
  {
    const std::lock_guard lock(mutex_);
    snapshot_.swap(fresh);
    catalog_problem_.clear();
  }
  if (on_change) on_change();
}

void Site::announce() {
  tell_others();
  try {
    refresh();
  } catch (const Error& problem) {
    if (problem.code() != Code::kIo) throw;
  }
}

// Blocks fall on nodes by chance, so each allows a tenant somewhat more than its part of the quota.
void Site::share_out(const Snapshot& fresh) {
  double weights = self.weight;
  for (const cluster::Member& member : fresh.view->members())
    weights += member.zone == self.zone && member.id != self.id ? member.weight : 0;
  const double part = std::min(1.25 * self.weight / weights, 1.0);
  std::map<std::string, BlockCache::Portion> portions;
  for (const auto& [name, tenant] : fresh.tenants) {
    const double bytes = static_cast<double>(tenant->cache_bytes) * part;
    portions[name] = {tenant->share, bytes > 1e18 ? kNever : static_cast<uint64_t>(bytes)};
  }
  cache.set_portions(portions);
}

void Site::check_read(const Snapshot& known, const Tenant& tenant, const std::string& place,
                      const std::string& zone) const {
  if (!origins.has(place)) origins.locate(place);
  tenant.check_read(place);
  if (!zone.empty()) known.check_zone(place, zone);
  known.check_zone(place, self.zone);
}

Opener Site::origins_for(const std::string& tenant, uint64_t most_listed) const {
  return origins.guarded(
      {.look = [this, tenant](
                   const std::string& place) { snapshot()->tenant(tenant)->check_read(place); },
       .read =
           [this, tenant](const std::string& place) {
             const auto known = snapshot();
             check_read(*known, *known->tenant(tenant), place);
           },
       .most_listed = most_listed});
}

std::shared_ptr<cluster::Client> Site::client_for(const std::string& tenant) const {
  return std::make_shared<cluster::Client>(
      caller, [this] { return snapshot()->view; }, self.zone, tenant);
}

}  // namespace headrace::node
