#include "cluster/cluster_store.h"

#include "cache/page.h"
#include "cluster/cluster_reader.h"
#include "cluster/fallback.h"
#include "cluster/prefix.h"
#include "cluster/volume_front.h"
#include "store/forwarding_store.h"
#include "store/links.h"

namespace headrace::cluster {
namespace {

constexpr size_t kNodesTried = 3;
constexpr Duration kOwnEndpointTime = std::chrono::seconds(3);

class ClusterStore final : public ForwardingStore {
 public:
  ClusterStore(std::shared_ptr<Store> origin, std::shared_ptr<Client> client)
      : ForwardingStore(std::move(origin)), client_(std::move(client)) {}

  std::shared_ptr<Store> direct() const override { return inner(); }

  std::shared_ptr<IntentSink> intents(const std::string& key) const override {
    return find(key) ? client_ : nullptr;
  }

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    std::optional<ObjectInfo> object;
    const auto answer = look_up(key, "stat", "", [&] { object = inner()->stat(key); });
    if (const auto found = answer ? answer->find("object") : std::nullopt)
      object = renamed(read_object(*found), key);
    return object;
  }

  std::vector<ObjectInfo> list(const std::string& folder) const override {
    std::vector<ObjectInfo> entries;
    const auto answer = look_up(folder, "list", "", [&] { entries = inner()->list(folder); });
    return answer ? entries_of(*answer, folder) : entries;
  }

  std::vector<ObjectInfo> list_starting(const std::string& folder,
                                        std::span<const std::string> starts) const override {
    // NOLINTNEXTLINE(bugprone-parent-virtual-call): the nodes list only whole folders.
    return Store::list_starting(folder, starts);
  }

  void walk(const std::string& folder, const Visit& visit) const override {
    // Asking the origin whether it can be reached leaves the long walk outside the retries.
    const auto answer = look_up(folder, "walk", "", [&] { inner()->stat(folder); });
    if (!answer) {
      inner()->walk(folder, visit);
      return;
    }
    for (const ObjectInfo& entry : entries_of(*answer, folder)) visit(entry);
  }

  StoredChecksums checksums(const ObjectInfo& object) const override {
    StoredChecksums sums;
    const auto answer =
        look_up(object.key, "stat", "&checksums", [&] { sums = inner()->checksums(object); });
    const auto found = answer ? answer->find("object") : std::nullopt;
    return found && read_object(*found).version == object.version
               ? read_checksums((*answer)["checksums"])
               : sums;
  }

  std::shared_ptr<Reader> open(const std::string& key) const override { return open_with(key, ""); }

  std::shared_ptr<Reader> open_sealed(const std::string& key) const override {
    return open_with(key, "&sealed");
  }

  std::shared_ptr<Reader> open_version(const ObjectInfo& object) const override {
    const auto target = find(object.key);
    if (!target || object.version.empty() || object.is_folder) return inner()->open_version(object);
    // NOLINTNEXTLINE(bugprone-parent-virtual-call): it may be a link, which open() resolves.
    if (object.key.starts_with('/')) return Store::open_version(object);
    return serve(object, target->place, 1);
  }

 private:
  struct Target {
    std::string place;
    Client::Route route;
  };

  static ObjectInfo renamed(ObjectInfo object, const std::string& key) {
    object.key = key;
    return object;
  }

  static std::vector<ObjectInfo> entries_of(const Field& answer, const std::string& folder) {
    const size_t prefix = percent_decode(answer["folder"].text()).size();
    std::vector<ObjectInfo> entries;
    for (const Field& field : answer["entries"].elements())
      entries.emplace_back(read_object(field)).key.replace(0, prefix, folder);
    return entries;
  }

  std::optional<Target> find(const std::string& key) const {
    std::string place = key + query();
    if (!is_clean(place) || split_typed(place).key != key) return std::nullopt;
    if (const auto view = client_->view(); view && view->has_paths()) place = without_links(place);
    const auto route = client_->route(place);
    return route ? std::optional(Target{std::move(place), *route}) : std::nullopt;
  }

  // Whether this host may have no way to it but nodes, of which none has answered yet.
  bool is_in_doubt(const std::string& key) const {
    return !key.starts_with('/') && !client_->route(key) && !client_->view();
  }

  // A file system that this host has mounted shows it its own writes sooner than it shows a node.
  // And a bucket of the same name at another endpoint may be another bucket.
  bool looks_for_itself(const Target& target) const {
    const OriginInfo& origin = target.route.pool->origin;
    if (origin.place.starts_with('/')) return mount_of(origin.place) == Mount::kThere;
    if (origin.server == server()) return false;
    std::call_once(has_tried_, [&] {
      try {
        const TimeLimit limit(kOwnEndpointTime, "the endpoint");
        inner()->stat(std::string(split_typed(target.place).key));
        has_own_endpoint_ = true;
      } catch (const Error& problem) {
        if (problem.code() == Code::kCancelled) throw;
      }
    });
    return has_own_endpoint_;
  }

  // The nodes' answer; or nothing, once `ask_origin` has been called in their place.
  std::optional<Field> look_up(const std::string& key, std::string_view what,
                               std::string_view flags,
                               const std::function<void()>& ask_origin) const {
    if (is_in_doubt(key) && origin_until_nodes(*client_, ask_origin)) return std::nullopt;
    const auto target = find(key);
    if (target && !looks_for_itself(*target)) return ask(*target, what, flags, ask_origin);
    ask_origin();
    return std::nullopt;
  }

  std::optional<Field> ask(const Target& target, std::string_view what, std::string_view flags,
                           const std::function<void()>& ask_origin) const {
    const Request request{.url = fmt::format("/v1/{}?place={}&tenant={}{}", what,
                                             percent_encode(target.place, "/:"), client_->tenant(),
                                             flags)};
    std::optional<Field> answer;
    const auto ask_nodes = [&](const Client::Route& route, bool insists) -> std::optional<Error> {
      for (const Member* node :
           route.pool->rank(route.zone, object_name("", target.place), kNever, kNodesTried)) {
        if (!insists && Caller::is_down(node->url)) continue;
        const Response response = client_->caller().send(node->url, request);
        client_->notice(response);
        if (response.status == 0) continue;
        if (!response.ok()) return error_of(response);
        answer = Field::parse(response.body, node->url.origin(), Code::kIo);
        return std::nullopt;
      }
      return Error(Code::kIo, "its nodes are down");
    };
    nodes_or_origin(*client_, target.place, ask_nodes, ask_origin);
    return answer;
  }

  std::shared_ptr<Reader> open_with(const std::string& key, std::string_view flags) const {
    std::shared_ptr<Reader> reader;
    const auto ask_origin = [&] { reader = inner()->open(key); };
    if (is_in_doubt(key) && origin_until_nodes(*client_, ask_origin)) return reader;
    const auto target = find(key);
    if (!target) return inner()->open(key);
    std::optional<ObjectInfo> own;
    if (looks_for_itself(*target)) {
      own = inner()->stat(key);
      if (!own || own->is_folder) return inner()->open(key);  // It says why not.
      flags = "&sealed";                                      // Only the copies are wanted.
    }
    const auto answer = ask(*target, "stat", flags, ask_origin);
    if (!answer) {  // The nodes may be back before it is read.
      return reader->info().version.empty() ? reader : serve(reader->info(), target->place, 1);
    }
    const auto found = answer->find("object");
    const ObjectInfo object = found ? read_object(*found) : ObjectInfo();
    if (!own && (!found || object.is_folder)) {
      throw Error(Code::kNotFound, "{}: cannot open: {}", key,
                  found ? "it is a folder" : "there is no such file");
    }
    if (!found || object.version.empty()) return inner()->open(key);
    return serve(own.value_or(renamed(object, key)), object.key + query(),
                 static_cast<uint32_t>((*answer)["copies"].integer(1, kMostCopies)));
  }

  std::shared_ptr<Reader> serve(const ObjectInfo& object, std::string place,
                                uint32_t copies) const {
    return make_reader(client_, {object, std::move(place), copies, [origin = inner(), object] {
                                   return origin->open_version(object);
                                 }});
  }

  std::shared_ptr<Client> client_;
  mutable std::once_flag has_tried_;
  mutable bool has_own_endpoint_ = false;
};

// One for each store of the opener.
class Fronts {
 public:
  explicit Fronts(std::shared_ptr<Client> client) : client_(std::move(client)) {}

  std::shared_ptr<Store> of(const Place& place) {
    const std::shared_ptr<Store>& origin = place.store;
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Store>& front = fronts_[origin.get()];
    if (!front && is_in_volume(place.key)) front = make_volume_front(origin, client_);
    if (!front) front = std::make_shared<ClusterStore>(origin, client_);
    return front;
  }

 private:
  std::shared_ptr<Client> client_;
  std::mutex mutex_;
  std::map<const Store*, std::shared_ptr<Store>> fronts_;
};

}  // namespace

Opener with_cluster(Opener opener, const ClusterSettings& settings) {
  ClientOptions options = resolve(settings);
  if (options.nodes.empty()) return opener;
  return with_cluster(std::move(opener), std::make_shared<Client>(std::move(options)));
}

Opener with_cluster(Opener opener, std::shared_ptr<Client> client) {
  return [opener = std::move(opener),
          fronts = std::make_shared<Fronts>(std::move(client))](const std::string& typed) {
    Place place = opener(typed);
    place.store = fronts->of(place);
    return place;
  };
}

}  // namespace headrace::cluster
