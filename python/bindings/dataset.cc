#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "base/process.h"
#include "bindings.h"
#include "cache/cached_store.h"
#include "cluster/cluster_store.h"
#include "dataset/describe.h"
#include "dataset/origins.h"
#include "open/opener.h"

namespace headrace {
namespace {

template <typename Value>
using Array = nb::ndarray<nb::numpy, Value, nb::ndim<1>>;

// Calls `read` without the GIL, and hands its result to NumPy.
template <typename Value, typename Read>
Array<Value> array_from(const Read& read) {
  auto values = std::make_unique<std::vector<Value>>();
  {
    const Patiently released;
    *values = read();
  }
  const nb::capsule owner(
      values.get(), [](void* held) noexcept { delete static_cast<std::vector<Value>*>(held); });
  std::vector<Value>& kept = *values.release();
  return Array<Value>(kept.data(), {kept.size()}, owner);
}

// A forked child opens the dataset again, and leaks the old: another thread may have held one of
// its locks.
class PythonDataset {
 public:
  PythonDataset(const nb::bytes& place, CacheSettings cache, cluster::ClusterSettings nodes)
      : cache_(std::move(cache)), nodes_(std::move(nodes)) {
    const std::string typed = to_string(place);
    const Patiently released;
    open_ = std::make_unique<Open>(typed, cache_, nodes_);
  }

  ~PythonDataset() {
    if (open_->generation != fork_generation()) std::ignore = open_.release();
  }
  PythonDataset(const PythonDataset&) = delete;
  PythonDataset& operator=(const PythonDataset&) = delete;

  const Dataset& dataset() { return *current().dataset; }

  Array<int64_t> read(uint64_t document) {
    const Dataset& from = dataset();
    return array_from<int64_t>([&] { return from.read_document(document); });
  }

  Array<uint8_t> read_mask(uint64_t document) {
    const Dataset& from = dataset();
    return array_from<uint8_t>([&] { return from.read_mask(document); });
  }

  std::string origin(uint64_t document) {
    const Origins& origins = current().origins;
    const Patiently released;
    const std::optional<Origin> found = origins.of(document);
    return dump_json(found ? found->json() : Json());
  }

 private:
  struct Open {
    Open(const std::string& place, const CacheSettings& cache,
         const cluster::ClusterSettings& nodes)
        : opener(with_cache(with_cluster(make_opener(), nodes), cache)),
          dataset(std::make_shared<const Dataset>(opener(place), opener)),
          origins(dataset) {}

    Opener opener;
    std::shared_ptr<const Dataset> dataset;
    Origins origins;
    uint64_t generation = fork_generation();
  };

  Open& current() {
    if (open_->generation != fork_generation()) {
      auto fresh = std::make_unique<Open>(open_->dataset->place().typed(), cache_, nodes_);
      if (fresh->dataset->fingerprint() != open_->dataset->fingerprint()) {
        throw Error(Code::kChanged, "{}: changed after it was opened", open_->dataset->place().key);
      }
      std::ignore = open_.release();
      open_ = std::move(fresh);
    }
    return *open_;
  }

  CacheSettings cache_;
  cluster::ClusterSettings nodes_;
  std::unique_ptr<Open> open_;
};

}  // namespace

void bind_dataset(const nb::module_& module) {
  nb::class_<CacheSettings>(module, "CacheSettings")
      .def(
          "__init__",
          [](CacheSettings* self, const nb::bytes& dir, std::string size, std::string eviction,
             std::string ttl) {
            std::construct_at(self, CacheSettings{to_string(dir), std::move(size),
                                                  std::move(eviction), std::move(ttl)});
          },
          nb::arg("dir"), nb::arg("size"), nb::arg("eviction"), nb::arg("ttl"));
  nb::class_<PythonDataset>(module, "Dataset")
      .def(nb::init<const nb::bytes&, CacheSettings, cluster::ClusterSettings>(), nb::arg("place"),
           nb::arg("cache"), nb::arg("cluster"))
      .def_prop_ro("documents", [](PythonDataset& self) { return self.dataset().documents(); })
      .def_prop_ro("tokens", [](PythonDataset& self) { return self.dataset().tokens(); })
      .def_prop_ro("place",
                   [](PythonDataset& self) {
                     const std::string key = self.dataset().place().typed();
                     return nb::bytes(key.data(), key.size());
                   })
      .def(
          "describe", [](PythonDataset& self) { return dump_json(describe(self.dataset())); },
          "JSON.")
      .def("read", &PythonDataset::read, nb::arg("document"))
      .def("read_mask", &PythonDataset::read_mask, nb::arg("document"))
      .def("origin", &PythonDataset::origin, nb::arg("document"), "JSON. The document must exist.");
}

}  // namespace headrace
