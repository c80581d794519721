#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "base/process.h"
#include "bindings.h"
#include "dataset/describe.h"
#include "dataset/origins.h"
#include "open/opener.h"

namespace headrace {
namespace {

using Tokens = nb::ndarray<nb::numpy, int64_t, nb::ndim<1>>;

// A forked child opens the dataset again: another thread may have held one of its locks.
class PythonDataset {
 public:
  explicit PythonDataset(const nb::bytes& place) : open_(open(to_string(place))) {}

  const Dataset& dataset() { return *current().dataset; }

  Tokens read(uint64_t document) {
    const Dataset& from = dataset();
    auto ids = std::make_unique<std::vector<int64_t>>();
    {
      const WithoutGil released;
      *ids = from.read_document(document);
    }
    const nb::capsule owner(
        ids.get(), [](void* held) noexcept { delete static_cast<std::vector<int64_t>*>(held); });
    std::vector<int64_t>& kept = *ids.release();
    return Tokens(kept.data(), {kept.size()}, owner);
  }

  std::string origin(uint64_t document) {
    const std::optional<Origin> found = current().origins.of(document);
    return dump_json(found ? found->json() : Json());
  }

 private:
  struct Open {
    explicit Open(const Place& place)
        : dataset(std::make_shared<const Dataset>(place)), origins(dataset) {}

    std::shared_ptr<const Dataset> dataset;
    Origins origins;
    uint64_t generation = fork_generation();
  };

  static std::unique_ptr<Open> open(const std::string& place) {
    const WithoutGil released;
    return std::make_unique<Open>(make_opener()(place));
  }

  Open& current() {
    if (open_->generation != fork_generation()) {
      auto fresh = std::make_unique<Open>(make_opener()(open_->dataset->place().key));
      if (fresh->dataset->fingerprint() != open_->dataset->fingerprint()) {
        throw Error(Code::kChanged, "{}: changed after it was opened", open_->dataset->place().key);
      }
      open_ = std::move(fresh);
    }
    return *open_;
  }

  std::unique_ptr<Open> open_;
};

}  // namespace

void bind_dataset(nb::module_& module) {
  nb::class_<PythonDataset>(module, "Dataset")
      .def(nb::init<const nb::bytes&>(), nb::arg("place"))
      .def_prop_ro("documents", [](PythonDataset& self) { return self.dataset().documents(); })
      .def_prop_ro("tokens", [](PythonDataset& self) { return self.dataset().tokens(); })
      .def_prop_ro("place",
                   [](PythonDataset& self) {
                     const std::string& key = self.dataset().place().key;
                     return nb::bytes(key.data(), key.size());
                   })
      .def(
          "describe", [](PythonDataset& self) { return dump_json(describe(self.dataset())); },
          "JSON.")
      .def("read", &PythonDataset::read, nb::arg("document"))
      .def("origin", &PythonDataset::origin, nb::arg("document"), "JSON. The document must exist.");
}

}  // namespace headrace
