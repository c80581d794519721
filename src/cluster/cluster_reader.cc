#include "cluster/cluster_reader.h"

#include <charconv>
#include <set>

#include "base/checksum.h"
#include "base/meter.h"
#include "base/workers.h"
#include "cache/page.h"
#include "cluster/choice.h"
#include "cluster/fallback.h"
#include "store/s3/encoding.h"

namespace headrace::cluster {
namespace {

constexpr unsigned kBlocksAtOnce = 8;
// A thread costs as much as reading this.
constexpr uint64_t kSmallReadBytes = 512 * kKiB;

class ClusterReader final : public Reader {
 public:
  ClusterReader(std::shared_ptr<Client> client, Served served)
      : client_(std::move(client)),
        served_(std::move(served)),
        name_(object_name("", served_.place)),
        copies_(served_.copies) {}

  const ObjectInfo& info() const override { return served_.info; }
  bool is_remote() const override { return true; }

  void read(uint64_t offset, std::span<char> out) const override {
    if (offset > info().size || out.size() > info().size - offset) {
      throw Error(Code::kCorrupt, "{}: has {} bytes, and {} are wanted from byte {}", info().key,
                  info().size, out.size(), offset);
    }
    std::vector<std::pair<uint64_t, Interval>> parts;
    for_each_block({offset, offset + out.size()},
                   [&parts](uint64_t index, Interval range) { parts.emplace_back(index, range); });
    parallel_for(parts.size(), out.size() > kSmallReadBytes ? kBlocksAtOnce : 1, [&](size_t i) {
      const auto [index, range] = parts[i];
      read_block(index, range,
                 out.subspan((index * kBlockBytes) + range.begin - offset, range.size()));
    });
  }

  bool forget(Interval range) const override {
    const std::lock_guard lock(mutex_);
    for_each_block(range, [this](uint64_t index, Interval) { doubted_.insert(index); });
    return true;
  }

 private:
  void read_block(uint64_t index, Interval range, std::span<char> out) const {
    BlockRequest request{.object = version_of(info(), served_.place),
                         .index = index,
                         .range = range,
                         .zone = client_->stated_zone(),
                         .tenant = client_->tenant()};
    {
      const std::lock_guard lock(mutex_);
      request.refetches = doubted_.erase(index) > 0;
    }
    nodes_or_origin(
        *client_, served_.place,
        [&](const Client::Route& route, bool insists) {
          return ask_nodes(route, request, out, insists);
        },
        [&] {
          const std::shared_ptr<Reader> origin = direct();
          origin->read((index * kBlockBytes) + range.begin, out);
          origin->check_unchanged();
        });
  }

  std::optional<Error> ask_nodes(const Client::Route& route, BlockRequest request,
                                 std::span<char> out, bool insists) const {
    request.copies = std::max<uint32_t>(copies_, route.pool->zones.at(route.zone)[0]->copies);
    Members nodes = choose(route, request.index, request.copies);
    std::optional<NodeLoad::Read> counted;
    if (request.copies > 1) counted.emplace(client_->load(), nodes, request.copies);
    std::optional<Error> failure;
    for (size_t next = 0; next < nodes.size();) {
      if (next > 0 && request.passed.size() < kSpareNodes &&
          Caller::is_silent(nodes[next - 1]->url))
        request.passed.push_back(nodes[next - 1]->id);
      const Url& node = nodes[next++]->url;
      if (!insists && Caller::is_down(node)) continue;
      const Response response = client_->caller().read(node, request, out);
      client_->notice(response);
      if (const auto copies = s3::parse_number(response.header(kCopiesHeader)))
        copies_ = static_cast<uint32_t>(std::clamp<uint64_t>(*copies, 1, kMostCopies));
      if (response.ok()) return std::nullopt;
      if (std::exchange(request.copies, 0) > 0 && response.status == kSpreadStatus) {
        const uint64_t copies = s3::parse_number(response.body).value_or(1);
        nodes = choose(route, request.index, std::clamp<uint64_t>(copies, 1, kMostCopies),
                       copies > copies_);
        next = 0;
        continue;
      }
      failure = error_of(response);
      Meter::note(Meter::kRetry);
      if (response.status != 0) break;  // The next node would only ask this one, or its origin.
    }
    return failure.value_or(Error(Code::kIo, "its nodes are down"));
  }

  Members choose(const Client::Route& route, uint64_t index, size_t copies,
                 bool has_turned_hot = false) const {
    return with_own_copy_first(route.pool->rank(route.zone, name_, index, copies + kSpareNodes),
                               client_->turn(), index, copies, has_turned_hot);
  }

  std::shared_ptr<Reader> direct() const {
    std::unique_lock lock(mutex_);
    if (direct_) return direct_;
    lock.unlock();
    std::shared_ptr<Reader> opened = served_.open_direct();
    lock.lock();
    return direct_ = std::move(opened);
  }

  std::shared_ptr<Client> client_;
  Served served_;
  uint64_t name_;
  mutable std::atomic<uint32_t> copies_;
  mutable std::mutex mutex_;
  mutable std::set<uint64_t> doubted_;
  mutable std::shared_ptr<Reader> direct_;
};

uint32_t crc_of_block(Client& client, const ObjectVersion& object, uint64_t index) {
  const BlockRequest request{.object = object,
                             .index = index,
                             .range = {0, object.bytes_in(index)},
                             .tenant = client.tenant()};
  const auto route = client.route(object.place);
  for (const Member* node :
       route ? route->pool->rank(route->zone, object_name("", object.place), index, kSpareNodes)
             : Members()) {
    const Response response =
        client.caller().send(node->url, {.url = target_of(request, "/v1/checksums")});
    if (response.status == 0) continue;
    if (!response.ok()) throw error_of(response);
    const std::string_view text = response.header(kCrcHeader);
    if (uint32_t crc = 0; std::from_chars(text.begin(), text.end(), crc, 16).ec == std::errc())
      return crc;
  }
  throw Error(Code::kIo, "{}: its nodes are down", object.place);
}

}  // namespace

std::shared_ptr<Reader> make_reader(std::shared_ptr<Client> client, Served served) {
  return std::make_shared<ClusterReader>(std::move(client), std::move(served));
}

std::shared_ptr<Reader> open_recorded(std::shared_ptr<Client> client, Opener origins,
                                      const ObjectVersion& object) {
  return make_reader(std::move(client),
                     {info_of(object), object.place, 1, [origins = std::move(origins), object] {
                        return origins(object.place).store->open_version(info_of(object));
                      }});
}

uint32_t crc32c_by_nodes(Client& client, const ObjectVersion& object) {
  std::vector<uint32_t> crcs(object.blocks());
  parallel_for(crcs.size(), kBlocksAtOnce,
               [&](size_t index) { crcs[index] = crc_of_block(client, object, index); });
  uint32_t crc = 0;
  for (size_t index = 0; index < crcs.size(); ++index)
    crc = join_crc32c(crc, crcs[index], object.bytes_in(index));
  return crc;
}

}  // namespace headrace::cluster
