#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "dataset/describe.h"
#include "dataset/origins.h"
#include "fork_safe.h"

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

struct OpenDataset {
  OpenDataset(const Opener& opener, const std::string& place)
      : dataset(std::make_shared<const Dataset>(opener(place), opener)), origins(dataset) {}

  std::shared_ptr<const Dataset> dataset;
  Origins origins;
};

class PythonDataset : public ForkSafe<OpenDataset> {
 public:
  using ForkSafe::ForkSafe;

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
      .def(nb::init<const nb::bytes&, CacheSettings, Access>(), nb::arg("place"), nb::arg("cache"),
           nb::arg("access"))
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
