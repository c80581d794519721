#include "loader/loader.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "base/process.h"
#include "bindings.h"
#include "cache/cached_store.h"
#include "net/http_client.h"
#include "open/opener.h"

namespace headrace {
namespace {

using Values = nb::ndarray<nb::numpy, int64_t, nb::ndim<3>>;
using Boundaries = nb::ndarray<nb::numpy, int32_t, nb::ndim<1>>;

struct PythonBatch {
  Batch batch;
  nb::object lender = nb::none();  // The owner of the memory, if it was lent.
};

struct CtrlC {};

// Leaves the signal pending, since its handler must not run under the loader's lock.
void throw_if_ctrl_c() {
  if (::gettid() != ::getpid()) return;
  const nb::gil_scoped_acquire gil;
  if (PyOS_InterruptOccurred() == 0) return;
  PyErr_SetInterrupt();
  throw CtrlC();
}

// Lets several Python threads, and signal handlers, share a loader: its lock is never held while
// Python code runs.
class PythonLoader {
 public:
  PythonLoader(const nb::bytes& recipe, bool is_json, const LoaderOptions& options,
               const CacheSettings& cache) {
    const std::string text = to_string(recipe);
    const Patiently released;
    const Opener opener = make_opener();
    loader_ = std::make_unique<Loader>(
        [cache] { return with_cache(make_opener(), cache); },
        is_json ? recipe_from_json(opener, text) : load_recipe(opener, text), options);
  }

  // Calls `use` with the loader, without the GIL. Ctrl-C ends a wait for a store; if its handler
  // raises nothing, `use` is called again.
  template <typename Use>
  auto with(const Use& use) {
    while (true) {
      try {
        std::mutex& guard = mutex();
        const WithoutGil released;
        const Interruptible until_ctrl_c(throw_if_ctrl_c);
        const std::lock_guard lock(guard);
        return use(*loader_);
      } catch (const CtrlC&) {
        check_signals();
      }
    }
  }

  std::optional<PythonBatch> next() {
    std::optional<Batch> batch;
    while (true) {
      check_signals();  // Before a batch is taken, so that an interrupt loses none.
      // Winning the GIL back from a busy thread takes milliseconds, so a ready batch keeps it.
      if (const std::unique_lock lock(mutex(), std::try_to_lock); lock && loader_->ready()) {
        batch = loader_->next();
        break;
      }
      with([](Loader& loader) { loader.wait(kSignalInterval); });
    }
    if (!batch) return std::nullopt;
    PythonBatch result{std::move(*batch)};
    if (auto loan = loans_.extract(result.batch.buffer.get()))
      result.lender = std::move(loan.mapped().owner);
    return result;
  }

  void lend(uintptr_t address, uint64_t bytes, nb::object owner) {
    std::erase_if(loans_, [](const auto& loan) { return loan.second.in_use.expired(); });
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address comes from the owner.
    const Buffer buffer(reinterpret_cast<char*>(address), [](char* /*lent*/) {});
    loans_[buffer.get()] = {std::move(owner), buffer};
    with([&](Loader& loader) { loader.lend(buffer, bytes); });
  }

 private:
  static constexpr std::chrono::milliseconds kSignalInterval{40};

  struct Loan {
    nb::object owner;
    std::weak_ptr<char> in_use;
  };

  // A thread that held the lock does not exist in a forked child. Needs the GIL.
  std::mutex& mutex() {
    if (std::exchange(generation_, fork_generation()) != fork_generation())
      std::construct_at(&mutex_);
    return mutex_;
  }

  std::map<const char*, Loan> loans_;  // Outlives the loader's threads.
  std::unique_ptr<Loader> loader_;
  std::mutex mutex_;
  uint64_t generation_ = fork_generation();
};

std::string stats_of(Loader& loader) {
  const LoaderStats stats = loader.stats();
  const HttpCounters& http = http_counters();
  Json sources = Json::object();
  LoaderStats::Counts all;
  for (const auto& [name, counts] : stats.sources) {
    sources[name] = {{"rows", counts.rows}, {"tokens", counts.tokens}};
    all.rows += counts.rows;
    all.tokens += counts.tokens;
  }
  return dump_json({{"step", loader.step()},
                    {"batches", stats.batches},
                    {"rows", all.rows},
                    {"tokens", all.tokens},
                    {"padding", stats.capacity_tokens - all.tokens},
                    {"fill", static_cast<double>(all.tokens) /
                                 static_cast<double>(std::max<uint64_t>(stats.capacity_tokens, 1))},
                    {"wait_seconds", stats.wait_seconds},
                    {"cache",
                     {{"hit_bytes", stats.hit_bytes},
                      {"fetched_bytes", stats.fetched_bytes},
                      {"requests", http.requests.load()},
                      {"retries", http.retries.load()},
                      {"hedges", http.hedges.load()},
                      {"throttled", http.throttled.load()}}},
                    {"sources", std::move(sources)}});
}

nb::list segments_of(const PythonBatch& self) {
  nb::list list;
  for (const Segment& s : self.batch.segments) {
    list.append(nb::make_tuple(s.row, s.start, (*self.batch.source_names)[s.source], s.document,
                               s.offset, s.length, s.epoch));
  }
  return list;
}

void bind_batch(nb::module_& module) {
  nb::class_<PythonBatch>(module, "Batch")
      .def_prop_ro("step", [](const PythonBatch& self) { return self.batch.step; })
      .def_prop_ro("max_seqlen", [](const PythonBatch& self) { return self.batch.max_seqlen; })
      .def_ro("lender", &PythonBatch::lender)
      .def("segments", segments_of,
           nb::sig("def segments(self) -> list[tuple[int, int, str, int, int, int, int]]"))
      .def(
          "values",
          [](const PythonBatch& self) {
            return Values(self.batch.values(), {3, self.batch.rows, self.batch.seq_len});
          },
          nb::rv_policy::reference_internal, "Ids, labels and positions.")
      .def(
          "cu_seqlens",
          [](PythonBatch& self) {
            return Boundaries(self.batch.cu_seqlens.data(), {self.batch.cu_seqlens.size()});
          },
          nb::rv_policy::reference_internal);
}

}  // namespace

void bind_loader(nb::module_& module) {
  bind_batch(module);
  nb::class_<LoaderOptions>(module, "LoaderOptions")
      .def(nb::init<uint32_t, uint32_t, bool, unsigned, unsigned, uint64_t>(), nb::kw_only(),
           nb::arg("rank"), nb::arg("world_size"), nb::arg("shifted_labels"), nb::arg("threads"),
           nb::arg("prefetch"), nb::arg("memory_bytes"));
  nb::class_<PythonLoader>(module, "Loader")
      .def(nb::init<const nb::bytes&, bool, const LoaderOptions&, const CacheSettings&>(),
           nb::arg("recipe"), nb::arg("is_json"), nb::arg("options"), nb::arg("cache"))
      .def("next", &PythonLoader::next)
      .def("lend", &PythonLoader::lend, nb::arg("address"), nb::arg("bytes"), nb::arg("owner"),
           "Have a later batch built at `address`; its `lender` will be `owner`.")
      .def("loans_wanted",
           [](PythonLoader& self) { return self.with(std::mem_fn(&Loader::loans_wanted)); })
      .def("step", [](PythonLoader& self) { return self.with(std::mem_fn(&Loader::step)); })
      .def("steps", [](PythonLoader& self) { return self.with(std::mem_fn(&Loader::steps)); })
      .def("state", [](PythonLoader& self) { return self.with(std::mem_fn(&Loader::state)); })
      .def("stats", [](PythonLoader& self) { return self.with(stats_of); })
      .def("pause", [](PythonLoader& self) { self.with(std::mem_fn(&Loader::pause)); })
      .def(
          "seek",
          [](PythonLoader& self, uint64_t step) {
            self.with([step](Loader& loader) { loader.seek(step); });
          },
          nb::arg("step"))
      .def(
          "load_state",
          [](PythonLoader& self, const std::string& state) {
            self.with([&](Loader& loader) { loader.load_state(state); });
          },
          nb::arg("state"));
}

}  // namespace headrace
