#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "access.h"
#include "checkpoints.h"
#include "cluster/follower.h"
#include "cluster/prefix.h"
#include "cluster/waiting.h"

namespace headrace {
namespace {

// Every call takes and gives the API's JSON.
class PythonCluster {
 public:
  explicit PythonCluster(const Access& access)
      : options_(resolve(access.nodes)), catalog_(access.catalog) {
    if (options_.nodes.empty())
      throw Error(Code::kUsage, "no cluster is named")
          .with_hint("pass a node's URL, or set HEADRACE_CLUSTER");
  }
  ~PythonCluster() { abandon_if_forked(); }
  PythonCluster(const PythonCluster&) = delete;
  PythonCluster& operator=(const PythonCluster&) = delete;

  const std::string& catalog() const { return catalog_; }

  // Calls `use` with the client, without the GIL.
  template <typename Use>
  auto with(std::optional<double> timeout, const Use& use) {
    abandon_if_forked();
    if (!client_) client_ = std::make_unique<Shared>(std::make_shared<cluster::Client>(options_));
    const Shared client = *client_;
    const Patiently released;
    std::optional<TimeLimit> limit;
    if (timeout) limit.emplace(as_duration(*timeout), "waiting for the cluster");
    return use(client);
  }

 private:
  using Shared = std::shared_ptr<cluster::Client>;

  void abandon_if_forked() {
    if (std::exchange(generation_, fork_generation()) != fork_generation())
      std::ignore = client_.release();
  }

  cluster::ClientOptions options_;
  std::string catalog_;
  uint64_t generation_ = fork_generation();
  std::unique_ptr<Shared> client_;
};

void follow(PythonCluster& self, const std::string& channel, const nb::bytes& into,
            const std::string& name, size_t keep, bool once, nb::handle switched, nb::handle note) {
  const cluster::FollowOptions options{channel, to_string(into), name, keep, once};
  const cluster::FollowEvents events{
      [switched](uint64_t release, const std::string& path) {
        const nb::gil_scoped_acquire gil;
        if (const auto problem = nb::cast<std::string>(switched(release, to_bytes(path)));
            !problem.empty())
          throw Error(Code::kIo, "the hook failed: {}", problem);
      },
      [note](const std::string& text) {
        const nb::gil_scoped_acquire gil;
        note(to_str(text));
      }};
  self.with({}, [&](const auto& client) {
    cluster::follow(client, make_opener_with(self.catalog()), options, events);
  });
}

}  // namespace

void bind_cluster(nb::module_& module) {
  nb::class_<Access>(module, "Access")
      .def("__init__", [](Access* self, std::string nodes, std::string zone, std::string access_key,
                          const nb::bytes& catalog) {
        std::construct_at(self, Access{{std::move(nodes), std::move(zone), std::move(access_key)},
                                       to_string(catalog)});
      });
  module.def("place_for_nodes", [](const nb::bytes& typed) {
    return to_str(cluster::without_links(make_opener()(to_string(typed)).typed()));
  });
  nb::class_<PythonCluster>(module, "Cluster")
      .def(nb::init<const Access&>())
      .def("own_zones",
           [](PythonCluster& self) {
             return self.with({}, [](const auto& client) { return client->own_zones(); });
           })
      .def("ask",
           [](PythonCluster& self, const std::string& method, const std::string& target,
              const std::string& body, const std::string& place) {
             return self.with({}, [&](const auto& client) {
               return dump_json(client->ask(method, target, body, place).json());
             });
           })
      .def("submit",
           [](PythonCluster& self, const std::string& text) {
             const Intent intent = read_intent(Field::parse(text, "the intent", Code::kUsage));
             return self.with(
                 {}, [&](const auto& client) { return dump_json(client->send(intent).json()); });
           })
      .def(
          "wait",
          [](PythonCluster& self, const std::string& id, std::optional<double> timeout) {
            return self.with(timeout, [&](const auto& client) {
              return dump_json(wait_for_intent(*client, id, {}).json());
            });
          },
          nb::arg("id"), nb::arg("timeout").none())
      .def(
          "wait_for_release",
          [](PythonCluster& self, const std::string& channel, uint64_t number, bool is_served,
             std::optional<double> timeout) {
            const auto until = is_served ? cluster::Until::kServed : cluster::Until::kAnnounced;
            return self.with(timeout, [&](const auto& client) {
              return dump_json(wait_for_release(*client, channel, number, until, {}));
            });
          },
          nb::arg("channel"), nb::arg("number"), nb::arg("is_served"), nb::arg("timeout").none())
      .def("follow", follow, "`switched` returns what went wrong, or an empty string.");
}

}  // namespace headrace
