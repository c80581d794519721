#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "checkpoint/gpu/direct_read.h"
#include "checkpoints.h"

namespace headrace {
namespace {

using checkpoint::GpuBuffer;
using checkpoint::Shape;
using PythonBuffer = Owned<GpuBuffer>;

void make(PythonBuffer* self, uintptr_t address, size_t size, const nb::object& remainders) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives addresses as numbers.
  const std::span<char> memory(reinterpret_cast<char*>(address), size);
  new (self) PythonBuffer(memory, [remainders](Interval range, uint64_t piece) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<std::vector<uint32_t>>(remainders(range.begin, range.end, piece));
  });
}

bool read(const PythonBuffer& self, const Owned<checkpoint::Checkpoint>& from, size_t entry,
          const Shape& offset, const Shape& size, nb::handle deliver) {
  const Patiently released;
  return read_directly(*from, entry, {offset, size}, *self,
                       [deliver](const checkpoint::Box& part, uint64_t at) {
                         const nb::gil_scoped_acquire gil;
                         deliver(part.offset, part.size, at);
                       });
}

}  // namespace

std::unique_ptr<checkpoint::GpuSource> gpu_source_of(nb::handle source) {
  if (source.is_none()) return nullptr;
  GpuBuffer& buffer = *nb::cast<const PythonBuffer&>(source.attr("buffer"));
  const auto gather = [source, &buffer](std::span<const checkpoint::Fill> fills) {
    const nb::gil_scoped_acquire gil;
    nb::list rows;
    for (const checkpoint::Fill& fill : fills) {
      rows.append(nb::make_tuple(fill.piece, fill.offset, fill.into.data() - buffer.memory().data(),
                                 fill.into.size()));
    }
    source.attr("gather")(rows);
  };
  return std::make_unique<checkpoint::GpuSource>(
      checkpoint::GpuSource{buffer, nb::cast<std::vector<bool>>(source.attr("holds")), gather});
}

void bind_gpu(nb::module_& module) {
  module.def("gpu_slack_bytes", [] { return GpuBuffer::kSlackBytes; });
  nb::class_<PythonBuffer>(module, "GpuBuffer")
      .def("__init__", make, "`remainders` takes the begin and end of pieces, and their size.")
      .def("read", read,
           "Takes a box's entry, offset and size. `deliver` gets each part's offset and size, and "
           "where it is in the buffer. False if the box must be read by the host.")
      .def_prop_ro("moved_bytes", [](const PythonBuffer& self) { return self->moved_bytes(); })
      .def_prop_ro("failure", [](const PythonBuffer& self) { return to_str(self->failure()); })
      .def("close", &PythonBuffer::close);
}

}  // namespace headrace
