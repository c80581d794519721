// A process's connection to the cluster. It has no threads: the view is fetched again when an
// answer shows that it is out of date.
#pragma once

#include "cluster/caller.h"
#include "cluster/node_load.h"
#include "cluster/settings.h"
#include "cluster/view.h"
#include "intent/intent.h"

namespace headrace::cluster {

// Thread-safe. A forked child must make its own.
class Client final : public IntentSink {
 public:
  using Views = std::function<std::shared_ptr<const View>()>;

  // The nodes that this client reads a place through.
  struct Route {
    std::shared_ptr<const View> view;
    const View::Pool* pool = nullptr;
    std::string zone;
  };

  explicit Client(ClientOptions options);
  // A node's own, which reads for a tenant.
  Client(std::shared_ptr<Caller> caller, Views views, std::string zone, std::string tenant);

  Caller& caller() { return *caller_; }
  NodeLoad& load() { return load_; }
  const std::string& stated_zone() const { return options_.zone; }
  const std::string& tenant() const { return tenant_; }
  // Equal clients choose a block's copies in turn by this.
  uint64_t turn() const { return turn_; }

  // Null while no node has ever answered. Throws kDenied for a wrong key.
  std::shared_ptr<const View> view();
  // None if no node reads the place. A zone with no such node is served by another.
  std::optional<Route> route(std::string_view typed);
  // Of any node's answer.
  void notice(const Response& response);

  // From the first node that answers. With a `place`, only nodes that read it are asked.
  Field ask(std::string_view method, const std::string& target, const std::string& body = "",
            std::string_view place = "");

  // The stated zone, or that of the node which answered first. None if no node has.
  std::vector<std::string> own_zones();
  // As `submit`, and returns all that the node says of it.
  Field send(Intent intent);
  std::string submit(const Intent& intent) override;
  void renew(const std::string& id, std::optional<RunPace> pace) override;
  void cancel(const std::string& id) override;
  std::vector<std::string> cached_saves(const std::string& place) override;

 private:
  Field ask_for_members(std::vector<Url> nodes);
  void refresh();
  std::vector<Url> nodes_for(const std::shared_ptr<const View>& view, std::string_view place);
  Field ask_of(const std::vector<Url>& nodes, const Request& request);

  ClientOptions options_;
  std::shared_ptr<Caller> caller_;
  Views own_views_;
  std::string tenant_;
  uint64_t turn_;
  NodeLoad load_;

  std::timed_mutex refreshing_;
  std::mutex mutex_;
  std::shared_ptr<const View> view_;
  std::string home_zone_;  // The stated one, or that of the node which answered first.
  std::optional<Error> problem_;
  bool is_stale_ = true;
  Clock::time_point refresh_after_;
};

}  // namespace headrace::cluster
