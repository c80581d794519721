#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "dataset/media/describe_media.h"
#include "fork_safe.h"

namespace headrace {
namespace {

struct OpenMedia {
  OpenMedia(const Opener& opener, const std::string& typed)
      : dataset(open_media(opener(typed), opener)) {
    if (dataset) return;
    throw Error(Code::kNotFound, "{}: is no media dataset", opener(typed).key)
        .with_hint("`headrace index` makes one of tars, Parquet files or a folder");
  }

  std::shared_ptr<const MediaDataset> dataset;
};

using PythonMedia = ForkSafe<OpenMedia>;

std::shared_ptr<const OpenSample> open(PythonMedia& self, uint64_t number) {
  const MediaDataset& dataset = self.dataset();
  const Patiently released;
  return dataset.open(number);
}

nb::typed<nb::dict, nb::str, nb::any> read(PythonMedia& self, uint64_t number) {
  const auto sample = open(self, number);
  const std::vector<media::Part>& parts = sample->sample().parts;
  nb::dict result;
  result["__key__"] = to_str(sample->sample().key);
  for (size_t i = 0; i < parts.size(); ++i) {
    const nb::object bytes =
        nb::steal(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(parts[i].bytes)));
    if (!bytes) throw nb::python_error();
    const std::span<char> out(PyBytes_AsString(bytes.ptr()), parts[i].bytes);
    {
      const Patiently released;
      sample->read(i, 0, out);
    }
    result[to_str(parts[i].name)] = bytes;
  }
  return result;
}

std::vector<uint32_t> tokens(PythonMedia& self, uint64_t number, const std::string& name) {
  const auto sample = open(self, number);
  const std::vector<media::Part>& parts = sample->sample().parts;
  const auto found = std::ranges::find(parts, name, &media::Part::name);
  if (found == parts.end()) {
    throw Error(Code::kUsage, "{}: sample {} has no part {}", self.dataset().place().key, number,
                quote(name));
  }
  const std::span<const uint32_t> ids = sample->tokens(found - parts.begin());
  return {ids.begin(), ids.end()};
}

}  // namespace

void bind_media_dataset(const nb::module_& module) {
  nb::class_<PythonMedia>(module, "MediaDataset")
      .def(nb::init<const nb::bytes&, CacheSettings, Access>(), nb::arg("place"), nb::arg("cache"),
           nb::arg("access"))
      .def_prop_ro("samples", [](PythonMedia& self) { return self.dataset().samples(); })
      .def_prop_ro("place",
                   [](PythonMedia& self) { return to_bytes(self.dataset().place().typed()); })
      .def(
          "describe", [](PythonMedia& self) { return dump_json(describe(self.dataset())); },
          "JSON.")
      .def("read", read, nb::arg("sample"))
      .def("tokens", tokens, nb::arg("sample"), nb::arg("name"))
      .def(
          "parts",
          [](PythonMedia& self, uint64_t i) { return dump_json(describe_parts(*open(self, i))); },
          nb::arg("sample"), "JSON.")
      .def(
          "origin",
          [](PythonMedia& self, uint64_t i) { return dump_json(open(self, i)->origin_json()); },
          nb::arg("sample"), "JSON.");
}

}  // namespace headrace
