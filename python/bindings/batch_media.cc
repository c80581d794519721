#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "bindings.h"
#include "loader/batch.h"

namespace headrace {
namespace {

using Owner = std::shared_ptr<const BatchMedia>;

// What Python holds of a batch's media. Its arrays keep it alive.
struct PythonMedia {
  Owner media;
  std::shared_ptr<const std::vector<std::string>> sources;
  size_t rows = 0;
  size_t seq_len = 0;
};

double seconds_in(uint64_t time_us) { return static_cast<double>(time_us) / media::kSecond; }

nb::tuple shape_of(const media::Job& job) {
  const media::Size size = job.view.window.size;
  if (job.kind == media::Kind::kAudio) return nb::make_tuple(job.channels, job.samples.size());
  if (job.kind == media::Kind::kImage) return nb::make_tuple(size.height, size.width, 3);
  return nb::make_tuple(job.frames.size(), size.height, size.width, 3);
}

// Offsets and shapes: one if the results are stacked, and then also whether they are by row.
nb::tuple slots_of(const PythonMedia& self, size_t kind) {
  nb::list slots;
  if (const std::optional<Stack>& stack = self.media->stacks.at(kind)) {
    slots.append(
        nb::make_tuple(stack->offset, nb::make_tuple(stack->count) + shape_of(stack->shape)));
    return nb::make_tuple(slots, true, stack->is_by_row);
  }
  for (const PlacedSample& sample : self.media->samples) {
    for (const Item& item : sample.items) {
      if (static_cast<size_t>(item.job.kind) == kind)
        slots.append(nb::make_tuple(item.slot.begin, shape_of(item.job)));
    }
  }
  return nb::make_tuple(slots, false, false);
}

nb::list samples_of(const PythonMedia& self) {
  nb::list samples;
  for (const PlacedSample& sample : self.media->samples) {
    const nb::dict fields;
    for (const auto& [name, bytes] : sample.kept) fields[to_str(name)] = to_bytes(bytes);
    samples.append(
        nb::make_tuple(sample.row, sample.start, (*self.sources)[sample.source], sample.document,
                       to_str(sample.key), fields,
                       sample.document == sample.planned ? nb::none() : nb::cast(sample.planned),
                       sample.is_masked));
  }
  return samples;
}

nb::list items_of(const PythonMedia& self) {
  nb::list items;
  for (size_t number = 0; number < self.media->samples.size(); ++number) {
    const PlacedSample& sample = self.media->samples[number];
    for (const Item& item : sample.items) {
      items.append(nb::make_tuple(
          std::string(name_of(item.job.kind)), item.number, number, to_str(item.field), sample.row,
          sample.start + item.columns.begin, item.columns.size(), seconds_in(item.time_us.begin),
          seconds_in(item.time_us.end), item.hash, dump_json(as_json(item.job))));
    }
  }
  return items;
}

nb::list present_of(const PythonMedia& self) {
  nb::list present;
  for (size_t row = 0; row < self.rows; ++row) present.append(false);
  for (const PlacedSample& sample : self.media->samples) {
    if (!sample.is_masked && !sample.items.empty()) present[sample.row] = nb::bool_(true);
  }
  return present;
}

nb::list cues_of(const PythonMedia& self) {
  nb::list cues;
  size_t items = 0;
  for (const PlacedSample& sample : self.media->samples) {
    for (const PlacedCue& cue : sample.cues) {
      cues.append(nb::make_tuple(std::string(name_of(cue.modality)), items + cue.item,
                                 to_str(cue.field), sample.row, sample.start + cue.columns.begin,
                                 cue.columns.size(), seconds_in(cue.time_us.begin),
                                 seconds_in(cue.time_us.end)));
    }
    items += sample.items.size();
  }
  return cues;
}

template <typename Value>
nb::ndarray<nb::numpy, Value> array_at(const void* values, std::initializer_list<size_t> shape) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the batch is the consumer's to write.
  return {const_cast<void*>(values), shape};
}

}  // namespace

nb::object media_of(const Batch& batch) {
  return batch.media
             ? nb::cast(PythonMedia{batch.media, batch.source_names, batch.rows, batch.seq_len})
             : nb::none();
}

void bind_batch_media(const nb::module_& module) {
  constexpr auto kShared = nb::rv_policy::reference_internal;
  nb::class_<PythonMedia>(module, "BatchMedia")
      .def(
          "bytes",
          [](const PythonMedia& self) {
            return array_at<uint8_t>(self.media->buffer.get(), {self.media->bytes});
          },
          kShared)
      .def(
          "modalities",
          [](const PythonMedia& self) {
            return array_at<uint8_t>(self.media->modalities.data(), {self.rows, self.seq_len});
          },
          kShared)
      .def(
          "reach",
          [](const PythonMedia& self) {
            return array_at<int32_t>(self.media->reach.data(), {2, self.rows, self.seq_len});
          },
          kShared)
      .def(
          "sees",
          [](const PythonMedia& self) {
            return array_at<uint8_t>(self.media->sees.data(), {media::kModalities});
          },
          kShared)
      .def("present", present_of, nb::sig("def present(self) -> list[bool]"))
      .def("slots", slots_of,
           nb::sig("def slots(self, kind: int, /) -> tuple[list[tuple[int, tuple[int, ...]]], "
                   "bool, bool]"))
      .def("samples", samples_of, nb::sig("def samples(self) -> list[tuple[object, ...]]"))
      .def("items", items_of, nb::sig("def items(self) -> list[tuple[object, ...]]"))
      .def("cues", cues_of, nb::sig("def cues(self) -> list[tuple[object, ...]]"));
}

}  // namespace headrace
