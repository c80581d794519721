#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "access.h"
#include "base/settings.h"
#include "checkpoint/catalog.h"
#include "checkpoint/evaluation.h"
#include "checkpoints.h"

namespace headrace {
namespace {

using checkpoint::Shape;
using PythonPlace = Owned<Place>;
using PythonIntent = Owned<KeptIntent>;
using PythonCheckpoint = Owned<checkpoint::Checkpoint>;

// The name of its folder, which is empty if the place is that folder.
std::string folder_in(const Place& place, const checkpoint::Listed& listed) {
  return listed.folder.key == place.key ? "" : listed.commit.folder;
}

void bind_place(const nb::module_& module) {
  nb::class_<PythonPlace>(module, "Place")
      .def(
          "__init__",
          [](PythonPlace* self, const nb::bytes& typed, const Access* access) {
            const std::string text = to_string(typed);
            const Patiently released;
            new (self) PythonPlace((access != nullptr ? *access : Access()).opener()(text));
          },
          nb::arg("place"), nb::arg("access").none() = nb::none())
      .def(
          "expect",
          [](const PythonPlace& self, const std::string& folder,
             const std::vector<std::string>& keys, uint32_t readers) {
            const Place place = folder.empty() ? *self : *self / folder;
            const Patiently released;
            auto sink = place.store->intents(place.key);
            std::vector<std::string> include = checkpoint::name_starts_of(keys);
            if (!include.empty()) include.emplace_back(checkpoint::kManifestName);
            const Intent intent{
                .place = place.typed(), .include = include, .readers = readers, .gpus = readers};
            return sink ? std::make_unique<PythonIntent>(std::move(sink), intent) : nullptr;
          },
          "Tells the nodes, if any, that a checkpoint is about to be read.")
      .def_prop_ro("typed", [](const PythonPlace& self) { return to_bytes(self->typed()); })
      .def("open",
           [](const PythonPlace& self, const nb::bytes& name) {
             const Place file = *self / to_string(name);
             const Patiently released;
             return file.open();
           })
      .def(
          "checkpoints",
          [](const PythonPlace& self) {
            const Patiently released;
            Json rows = Json::array();
            for (const checkpoint::Listed& listed : checkpoint::list_checkpoints(*self)) {
              rows.emplace_back(as_json(listed))["folder"] = folder_in(*self, listed);
            }
            return dump_json(rows);
          },
          "As JSON, in order of commit.")
      .def(
          "choose",
          [](const PythonPlace& self, std::optional<uint64_t> step) {
            const Patiently released;
            return folder_in(*self, checkpoint::choose(*self, step));
          },
          nb::arg("step").none())
      .def("pin", [](const PythonPlace& self, uint64_t step, bool is_pinned) {
        const Patiently released;
        checkpoint::pin(self->direct(), step, is_pinned);
      });
}

using EntryRow = std::tuple<std::string, std::string, std::string, std::string, Shape, std::string>;

std::vector<EntryRow> entries_of(const PythonCheckpoint& self) {
  std::vector<EntryRow> rows;
  for (const checkpoint::Entry& entry : self->manifest().entries) {
    rows.emplace_back(entry.name, entry.path, entry.value, entry.dtype.name, entry.shape,
                      entry.stored_name());
  }
  return rows;
}

std::vector<std::pair<Shape, Shape>> chunks_of(const PythonCheckpoint& self, size_t entry) {
  const checkpoint::Manifest& manifest = self->manifest();
  const checkpoint::Layout& layout = manifest.layouts.at(manifest.entries.at(entry).layout);
  std::vector<std::pair<Shape, Shape>> chunks;
  for (const checkpoint::Chunk& chunk : layout.overlapping(checkpoint::whole(layout.shape()))) {
    chunks.emplace_back(chunk.box.offset, chunk.box.size);
  }
  return chunks;
}

void read(const PythonCheckpoint& self,
          const std::vector<std::tuple<size_t, Shape, Shape, uintptr_t>>& boxes) {
  const Patiently released;
  std::vector<checkpoint::Want> wants;
  wants.reserve(boxes.size());
  for (const auto& [entry, offset, size, address] : boxes) {
    const uint64_t bytes =
        checkpoint::volume(size) * self->manifest().entries.at(entry).dtype.width;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives addresses as numbers.
    wants.push_back({entry, {offset, size}, {reinterpret_cast<char*>(address), bytes}});
  }
  self->read(wants);
}

}  // namespace

void bind_checkpoint(nb::module_& module) {
  module.def("parse_duration", [](const std::string& what, const std::string& text) {
    return seconds_of(parse_duration(what, text));
  });
  nb::class_<PythonIntent>(module, "KeptIntent")
      .def("close", &PythonIntent::close, nb::call_guard<WithoutGil>());
  bind_place(module);
  nb::class_<PythonCheckpoint>(module, "Checkpoint")
      .def(
          "__init__",
          [](PythonCheckpoint* self, const PythonPlace& place, const std::string& folder,
             std::optional<double> lease) {
            const Patiently released;
            new (self) PythonCheckpoint(folder.empty() ? *place : *place / folder,
                                        lease ? std::optional(as_duration(*lease)) : std::nullopt);
          },
          nb::arg("place"), nb::arg("folder"), nb::arg("lease").none())
      .def_prop_ro("path", [](const PythonCheckpoint& self) { return to_str(self->folder().key); })
      .def_prop_ro("step", [](const PythonCheckpoint& self) { return self->manifest().step; })
      .def_prop_ro("world_size",
                   [](const PythonCheckpoint& self) { return self->manifest().world_size; })
      .def_prop_ro("has_own", [](const PythonCheckpoint& self) { return self->manifest().has_own; })
      .def_prop_ro("requests",
                   [](const PythonCheckpoint& self) { return self->counts().requests.load(); })
      .def_prop_ro("bytes_read",
                   [](const PythonCheckpoint& self) { return self->counts().bytes.load(); })
      .def("expect_readers",
           [](const PythonCheckpoint& self, uint32_t ranks) { self->expect_readers(ranks); })
      .def("entries", entries_of, "Each one's name, path, value, type, shape and stored name.")
      .def("chunks", chunks_of, "Each one's offset and size.")
      .def("read", read, "Takes each box's entry, offset and size, and contiguous memory for it.")
      .def("own_values",
           [](const PythonCheckpoint& self, uint32_t rank) {
             const Patiently released;
             return self->own_values(rank);
           })
      .def("is_sound",
           [](const PythonCheckpoint& self, uint32_t part, uint32_t parts) {
             const Patiently released;
             return self->verify(part, parts, [](uint64_t, uint64_t) {}).empty();
           })
      .def("close", &PythonCheckpoint::close, nb::call_guard<WithoutGil>());
}

}  // namespace headrace
