#include "checkpoint/saver.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <cstdio>
#include <cstdlib>

#include "checkpoint/recovery.h"
#include "checkpoints.h"

namespace headrace {
namespace {

using checkpoint::CommitOptions;
using checkpoint::Saving;
using checkpoint::Shape;
using PythonPlace = Owned<Place>;
using PythonSaver = Owned<checkpoint::Saver>;
using Shares = std::vector<std::pair<uint32_t, uint32_t>>;
using AttemptRow = std::tuple<uint64_t, std::string, uint64_t>;

checkpoint::Attempt attempt_of(const AttemptRow& row) {
  return std::make_from_tuple<checkpoint::Attempt>(row);
}

std::vector<checkpoint::Share> shares_of(const Shares& pairs) {
  std::vector<checkpoint::Share> shares;
  for (const auto& [index, count] : pairs) shares.push_back({index, count});
  return shares;
}

// Calls `use` with a source for the snapshot, without the GIL.
template <typename Use>
auto with_source(const PythonSnapshot& captured, nb::handle copier, unsigned threads,
                 const Use& use) {
  const checkpoint::Source others = [copier](std::span<const checkpoint::Fill> fills) {
    const nb::gil_scoped_acquire gil;
    call_copier(copier, fills);
  };
  const Patiently released;
  return use(checkpoint::memory_source(captured.addresses, threads, others));
}

void add_tensor(PythonSnapshot& self, std::string name, std::string path, std::string_view key,
                std::string_view dtype, Shape shape, std::string same_as) {
  const auto type = checkpoint::dtype_named(dtype);
  if (!type) throw Error(Code::kUsage, "safetensors has no type {}", dtype);
  self.snapshot.entries.push_back({.name = std::move(name),
                                   .path = std::move(path),
                                   .dtype = *type,
                                   .shape = std::move(shape),
                                   .group = checkpoint::group_of(key),
                                   .same_as = std::move(same_as)});
}

void add_piece(PythonSnapshot& self, std::optional<Shape> offset, std::optional<Shape> size,
               size_t kind, uintptr_t address) {
  const size_t entry = self.snapshot.entries.size() - 1;
  checkpoint::Box box = offset && size ? checkpoint::Box{std::move(*offset), std::move(*size)}
                                       : checkpoint::whole(self.snapshot.entries.at(entry).shape);
  self.snapshot.pieces.push_back({entry, std::move(box), kind});
  // NOLINTNEXTLINE(performance-no-int-to-ptr): PyTorch gives addresses as numbers.
  self.addresses.push_back(reinterpret_cast<const char*>(address));
}

enum class Added : std::uint8_t { kNothing, kPiece, kTie };

// The usual tensor, whole and contiguous, at a fifth of the cost of asking the same in Python. A
// state may have tens of thousands, and the trainer waits.
Added add_plain(PythonSnapshot& self, std::string_view name, std::string_view path,
                std::string_view key, nb::handle tensor, size_t kind, nb::handle type_names) {
  static const auto names = [] {
    std::array<nb::handle, 7> interned;
    std::ranges::transform(
        std::array{"dtype", "is_cpu", "is_cuda", "is_contiguous", "is_neg", "data_ptr", "shape"},
        interned.begin(), PyUnicode_InternFromString);
    return interned;
  }();
  const auto& [dtype, is_cpu, is_cuda, is_contiguous, is_neg, data_ptr, shape] = names;
  const auto is_true = [](const nb::object& value) { return value.ptr() == Py_True; };
  checkpoint::Entry entry;
  uintptr_t address = 0;
  bool is_here = false;
  try {
    const auto type =
        checkpoint::dtype_named(nb::cast<std::string_view>(type_names[tensor.attr(dtype)]));
    is_here = is_true(tensor.attr(is_cpu));
    if (!type || type->name == "C64" || (!is_here && !is_true(tensor.attr(is_cuda))) ||
        !is_true(tensor.attr(is_contiguous)()) || is_true(tensor.attr(is_neg)())) {
      return Added::kNothing;
    }
    address = nb::cast<uintptr_t>(tensor.attr(data_ptr)());
    entry = {.name = std::string(name),
             .path = std::string(path),
             .dtype = *type,
             .shape = nb::cast<Shape>(tensor.attr(shape)),
             .group = checkpoint::group_of(key)};
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return Added::kNothing;  // It is sparse, or of another type. Python says which.
  }
  if (address == 0) return Added::kNothing;
  std::vector<checkpoint::Entry>& entries = self.snapshot.entries;
  const auto [first, is_new] = self.entry_at.try_emplace(address, entries.size());
  if (!is_new) {
    const checkpoint::Entry& other = entries[first->second];
    // Only within a group, so that its files have all of it.
    if (other.dtype == entry.dtype && other.shape == entry.shape && other.group == entry.group) {
      entry.same_as = other.name;
      entries.push_back(std::move(entry));
      return Added::kTie;
    }
    first->second = entries.size();
  }
  entries.push_back(std::move(entry));
  add_piece(self, std::nullopt, std::nullopt, kind, is_here ? address : 0);
  return Added::kPiece;
}

void bind_snapshot(const nb::module_& module) {
  nb::class_<PythonSnapshot>(module, "Snapshot")
      .def(nb::init<>())
      .def("add_value",
           [](PythonSnapshot& self, std::string name, std::string path, std::string value) {
             self.snapshot.entries.push_back({std::move(name), std::move(path), std::move(value)});
           })
      .def("add_tensor", add_tensor,
           "Takes its name, path, key, type, shape, and what it is tied to.")
      .def("add_piece", add_piece, nb::arg("offset").none(), nb::arg("size").none(),
           nb::arg("kind"), nb::arg("address"),
           "Of the last tensor; by default all of it. At address 0, the copier has it.")
      .def(
          "add_plain",
          [](PythonSnapshot& self, std::string_view name, std::string_view path,
             std::string_view key, nb::handle tensor, size_t kind, nb::handle type_names) {
            return static_cast<int>(add_plain(self, name, path, key, tensor, kind, type_names));
          },
          "Returns 0 if it is not a usual tensor, 1 if it is a new piece, and 2 if it is tied.")
      .def("add_config",
           [](PythonSnapshot& self, const std::string& key, const std::string& name,
              std::string text) { self.snapshot.configs[key][name] = std::move(text); })
      .def("set_own",
           [](PythonSnapshot& self, std::string own) { self.snapshot.own = std::move(own); })
      .def("kinds", [](const PythonSnapshot& self) { return kinds_of(self.snapshot); });
}

void bind_saving(const nb::module_& module) {
  nb::class_<Saving>(module, "Saving")
      .def(
          "wait",
          [](Saving& self, std::optional<double> seconds) {
            const Patiently released;
            return self.wait_for(seconds ? as_duration(*seconds) : Duration::max());
          },
          nb::arg("seconds").none())
      .def("wait_until_written", &Saving::wait_until_written, nb::call_guard<Patiently>())
      .def_prop_ro("is_written", &Saving::is_written)
      .def_prop_ro("is_done", &Saving::is_done)
      .def_prop_ro("is_durable", &Saving::is_durable)
      .def_prop_ro("bytes", &Saving::bytes)
      .def_prop_ro("seconds", [](const Saving& self) { return seconds_of(self.duration()); });
}

void bind_commits(const nb::module_& module) {
  using Committer = Owned<checkpoint::Committer>;
  using Recovery = Owned<checkpoint::Recovery>;
  nb::class_<CommitOptions>(module, "CommitOptions")
      .def(nb::init<>())
      .def(
          "__init__",
          [](CommitOptions* self, uint64_t keep_last, uint64_t keep_every, double timeout,
             double lease) {
            new (self)
                CommitOptions{{keep_last, keep_every}, as_duration(timeout), as_duration(lease)};
          },
          nb::kw_only(), nb::arg("keep_last"), nb::arg("keep_every"), nb::arg("timeout"),
          nb::arg("lease"));
  nb::class_<Committer>(module, "Committer")
      .def("__init__",
           [](Committer* self, const PythonPlace& place, const CommitOptions& options) {
             new (self) Committer(place->direct(), options);
           })
      .def("begin",
           [](const Committer& self, const AttemptRow& attempt) {
             const Patiently released;
             self->begin(attempt_of(attempt));
           })
      .def("commit", [](const Committer& self, const AttemptRow& attempt,
                        const std::vector<std::string>& receipts) {
        const Patiently released;
        self->commit(attempt_of(attempt), receipts);
      });
  nb::class_<Recovery>(module, "Recovery")
      .def("__init__",
           [](Recovery* self, const PythonPlace& place, const PythonPlace& local,
              const CommitOptions& options) {
             new (self) Recovery(place->direct(), local->direct(), options);
           })
      .def(
          "drain", [](const Recovery& self) { self->drain(); }, nb::call_guard<Patiently>())
      .def(
          "commit", [](const Recovery& self) { return self->commit(); },
          nb::call_guard<Patiently>())
      .def(
          "discard", [](const Recovery& self) { self->discard(); }, nb::call_guard<Patiently>())
      .def("close", &Recovery::close);
}

// Python takes no notice of an exception at exit, and a job that lost its last checkpoint must not
// pass for a success.
void fail_at_exit() {
  ::on_exit(
      [](int status, void* /*nothing*/) {
        static_cast<void>(std::fflush(nullptr));
        if (status == 0) ::_exit(1);
      },
      nullptr);
}

}  // namespace

void call_copier(nb::handle copier, std::span<const checkpoint::Fill> fills) {
  nb::list rows;
  for (const checkpoint::Fill& fill : fills) {
    const nb::object into =
        nb::steal(PyMemoryView_FromMemory(fill.into.data(), std::ssize(fill.into), PyBUF_WRITE));
    rows.append(nb::make_tuple(fill.piece, fill.offset, into,
                               reinterpret_cast<uintptr_t>(fill.segment.data()),
                               fill.segment.size()));
  }
  copier(rows);
}

void bind_saver(nb::module_& module) {
  bind_gpu(module);
  bind_snapshot(module);
  bind_saving(module);
  bind_commits(module);
  module.def("new_run", checkpoint::new_run);
  module.def("default_staging_bytes", checkpoint::default_staging_bytes);
  module.def("default_staging_threads", checkpoint::default_staging_threads);
  module.def("fail_at_exit", fail_at_exit, "Turn an exit status of 0 into 1.");
  nb::class_<checkpoint::Evaluation>(module, "Evaluation")
      .def("__init__", [](checkpoint::Evaluation* self, uint64_t every,
                          std::vector<std::string> keys, size_t keep, const std::string& intent) {
        new (self)
            checkpoint::Evaluation{every, std::move(keys), keep,
                                   read_intent(Field::parse(intent, "evaluation", Code::kUsage))};
      });
  nb::class_<PythonSaver>(module, "Saver")
      .def(
          "__init__",
          [](PythonSaver* self, const PythonPlace& place, const CommitOptions& commit,
             uint32_t rank, uint32_t world_size, uint64_t memory_bytes, const PythonPlace* local,
             const checkpoint::Evaluation* evaluation) {
            checkpoint::SaverOptions options{rank, world_size, memory_bytes, std::nullopt, commit};
            if (local != nullptr) options.local = **local;
            if (evaluation != nullptr) options.evaluation = *evaluation;
            new (self) PythonSaver(*place, options);
          },
          nb::arg("place"), nb::arg("commit"), nb::kw_only(), nb::arg("rank"),
          nb::arg("world_size"), nb::arg("memory_bytes"), nb::arg("local").none() = nb::none(),
          nb::arg("evaluation").none() = nb::none())
      .def(
          "save",
          [](const PythonSaver& self, const AttemptRow& attempt, PythonSnapshot& captured,
             const Shares& shares, nb::handle copier, unsigned threads, nb::handle direct) {
            const auto gpu = gpu_source_of(direct);
            return with_source(captured, copier, threads, [&](const checkpoint::Source& source) {
              return self->save(attempt_of(attempt), std::move(captured.snapshot),
                                shares_of(shares), source, gpu.get());
            });
          },
          nb::arg("attempt"), nb::arg("snapshot"), nb::arg("shares"), nb::arg("copier"),
          nb::arg("threads"), nb::arg("gpu").none(), "Uses the snapshot up.")
      .def(
          "write",
          [](const PythonSaver& self, const AttemptRow& attempt, PythonSnapshot& captured,
             nb::handle copier, unsigned threads, nb::handle direct) {
            const auto gpu = gpu_source_of(direct);
            return with_source(captured, copier, threads, [&](const checkpoint::Source& source) {
              return self->write(attempt_of(attempt), std::move(captured.snapshot), source,
                                 gpu.get());
            });
          },
          nb::arg("attempt"), nb::arg("snapshot"), nb::arg("copier"), nb::arg("threads"),
          nb::arg("gpu").none())
      .def("refuse",
           [](const PythonSaver& self, const AttemptRow& attempt, const nb::bytes& why) {
             self->refuse(attempt_of(attempt), Error(Code::kUsage, "{}", to_string(why)));
           })
      .def("reserve",
           [](const PythonSaver& self, const PythonSnapshot& captured, const Shares& shares,
              unsigned threads) {
             const Patiently released;
             std::vector<std::pair<uintptr_t, size_t>> segments;
             for (const auto segment :
                  self->reserve(captured.snapshot, shares_of(shares), threads)) {
               segments.emplace_back(reinterpret_cast<uintptr_t>(segment.data()), segment.size());
             }
             return segments;
           })
      .def_prop_ro("staging_bytes", [](const PythonSaver& self) { return self->staging_bytes(); })
      .def_prop_ro("is_idle", [](const PythonSaver& self) { return self->is_idle(); })
      .def(
          "report", [](const PythonSaver& self, size_t spared) { self->report(spared); },
          nb::arg("spared") = 0)
      .def(
          "finish", [](const PythonSaver& self) { self->finish(); }, nb::call_guard<Patiently>())
      .def("close", &PythonSaver::close, nb::call_guard<WithoutGil>());
}

}  // namespace headrace
