#include "loader/loader.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "access.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/text.h"
#include "bindings.h"
#include "cache/cached_store.h"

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
  throw CtrlC();  // NOLINT(bugprone-std-exception-baseclass): no handler of failures may take it.
}

void log_damage(const Batch& batch) {
  const nb::object logger = nb::module_::import_("logging").attr("getLogger")("headrace");
  for (const Damage& damage : batch.damage) {
    const std::string what =
        damage.document ? fmt::format("document {}", *damage.document) : "a row";
    logger.attr("warning")(
        "%s",
        to_str(fmt::format("step {}: {} {} of source {}{}: {}", batch.step,
                           damage.replacement ? "replaced" : "masked", what,
                           quote((*batch.source_names)[damage.source]),
                           damage.replacement ? fmt::format(" with {}", *damage.replacement) : "",
                           damage.problem)));
  }
}

// Lets several Python threads, and signal handlers, share a loader: its lock is never held while
// Python code runs.
class PythonLoader {
 public:
  PythonLoader(const nb::bytes& recipe, bool is_json, const LoaderOptions& options,
               const CacheSettings& cache, const Access& access) {
    const std::string text = to_string(recipe);
    const Patiently released;
    const Opener opener = access.opener();
    loader_ = std::make_unique<Loader>(
        [cache, access] { return with_cache(access.opener(), cache); },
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
    if (!batch->damage.empty()) log_damage(*batch);
    PythonBatch result{std::move(*batch)};
    if (const auto loan = loans_.extract(result.batch.buffer.get()))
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

nb::list segments_of(const PythonBatch& self) {
  nb::list list;
  for (const Segment& s : self.batch.segments) {
    list.append(nb::make_tuple(s.row, s.start, (*self.batch.source_names)[s.source], s.document,
                               s.offset, s.length, s.epoch));
  }
  return list;
}

void bind_batch(const nb::module_& module) {
  nb::class_<PythonBatch>(module, "Batch")
      .def_prop_ro("step", [](const PythonBatch& self) { return self.batch.step; })
      .def_prop_ro("max_seqlen", [](const PythonBatch& self) { return self.batch.max_seqlen; })
      .def_prop_ro("seq_len", [](const PythonBatch& self) { return self.batch.seq_len; })
      .def_prop_ro("global_loss_tokens",
                   [](const PythonBatch& self) { return self.batch.global_loss_tokens; })
      .def_prop_ro("damaged", [](const PythonBatch& self) { return self.batch.damage.size(); })
      .def(
          "media", [](const PythonBatch& self) { return media_of(self.batch); },
          nb::sig("def media(self) -> BatchMedia | None"))
      .def_ro("lender", &PythonBatch::lender)
      .def("segments", segments_of,
           nb::sig("def segments(self) -> list[tuple[int, int, str, int, int, int, int]]"))
      .def(
          "values",
          [](const PythonBatch& self) {
            return Values(self.batch.values(), {3, self.batch.rows, self.batch.width});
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

void bind_loader(const nb::module_& module) {
  bind_batch_media(module);
  bind_batch(module);
  nb::class_<LoaderOptions>(module, "LoaderOptions")
      .def(
          "__init__",
          [](LoaderOptions* self, uint32_t rank, uint32_t world_size, bool shifted_labels,
             unsigned threads, unsigned prefetch, uint64_t memory_bytes, uint32_t context_rank,
             uint32_t context_size, bool zigzag, bool counts_loss_tokens, const nb::bytes& run_log,
             const std::string& metrics_address, uint64_t media_memory_bytes,
             const std::string& decode_timeout, bool offloads) {
            new (self) LoaderOptions{rank,
                                     world_size,
                                     shifted_labels,
                                     threads,
                                     prefetch,
                                     memory_bytes,
                                     {context_rank, context_size, zigzag},
                                     counts_loss_tokens,
                                     to_string(run_log),
                                     metrics_address,
                                     media_memory_bytes,
                                     parse_duration("decode_timeout", decode_timeout),
                                     offloads};
          },
          nb::kw_only(), nb::arg("rank"), nb::arg("world_size"), nb::arg("shifted_labels"),
          nb::arg("threads"), nb::arg("prefetch"), nb::arg("memory_bytes"), nb::arg("context_rank"),
          nb::arg("context_size"), nb::arg("zigzag"), nb::arg("counts_loss_tokens"),
          nb::arg("run_log"), nb::arg("metrics_address"), nb::arg("media_memory_bytes"),
          nb::arg("decode_timeout"), nb::arg("offloads"));
  nb::class_<PythonLoader>(module, "Loader")
      .def(nb::init<const nb::bytes&, bool, const LoaderOptions&, const CacheSettings&,
                    const Access&>(),
           nb::arg("recipe"), nb::arg("is_json"), nb::arg("options"), nb::arg("cache"),
           nb::arg("access"))
      .def("next", &PythonLoader::next)
      .def("lend", &PythonLoader::lend, nb::arg("address"), nb::arg("bytes"), nb::arg("owner"),
           "Have a later batch built at `address`; its `lender` will be `owner`.")
      .def("loans_wanted",
           [](PythonLoader& self) { return self.with(std::mem_fn(&Loader::loans_wanted)); })
      .def("step", [](PythonLoader& self) { return self.with(std::mem_fn(&Loader::step)); })
      .def("steps", [](PythonLoader& self) { return self.with(std::mem_fn(&Loader::steps)); })
      .def("state", [](PythonLoader& self) { return self.with(std::mem_fn(&Loader::state)); })
      .def("batches", [](PythonLoader& self) { return self.with(std::mem_fn(&Loader::batches)); })
      .def("stats",
           [](PythonLoader& self) { return dump_json(self.with(std::mem_fn(&Loader::stats))); })
      .def("method",
           [](PythonLoader& self) { return dump_json(self.with(std::mem_fn(&Loader::method))); })
      .def("metrics_url",
           [](PythonLoader& self) { return self.with(std::mem_fn(&Loader::metrics_url)); })
      .def(
          "skip",
          [](PythonLoader& self, uint64_t count) {
            self.with([count](Loader& loader) { loader.skip(count); });
          },
          nb::arg("count"))
      .def("close", [](PythonLoader& self) { self.with(std::mem_fn(&Loader::close)); })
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
