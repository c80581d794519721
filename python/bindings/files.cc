// Files by their places, for the fsspec file system.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "access.h"
#include "base/process.h"
#include "bindings.h"
#include "cache/cached_store.h"
#include "copy/plain.h"
#include "store/links.h"
#include "store/read_ahead.h"

namespace headrace {
namespace {

// The key, the type as fsspec names it, the size, the version and the time in milliseconds.
using Row = std::tuple<nb::bytes, std::string, uint64_t, std::string, int64_t>;

Row row_of(const ObjectInfo& entry) {
  const char* const type = is_link(entry) || is_special(entry) ? "other" : "file";
  return {to_bytes(entry.key), entry.is_folder ? "directory" : type, entry.size, entry.version,
          entry.modified_ms};
}

// A forked child leaks what its parent made, and then has none. Calls need the GIL.
template <typename T>
class OfProcess {
 public:
  OfProcess() = default;
  ~OfProcess() { get(); }
  OfProcess(const OfProcess&) = delete;
  OfProcess& operator=(const OfProcess&) = delete;

  std::shared_ptr<T>& get() {
    if (std::exchange(generation_, fork_generation()) != fork_generation()) {
      std::ignore = held_.release();
      held_ = std::make_unique<std::shared_ptr<T>>();
    }
    return *held_;
  }

 private:
  uint64_t generation_ = fork_generation();
  std::unique_ptr<std::shared_ptr<T>> held_ = std::make_unique<std::shared_ptr<T>>();
};

class Files {
 public:
  Files(CacheSettings cache, Access access) : cache_(std::move(cache)), access_(std::move(access)) {
    opener();
  }

  // Calls `use` with the places, without the GIL.
  template <typename Use, typename... Typed>
  auto with(const Use& use, const Typed&... typed) {
    const std::shared_ptr<Opener> open = opener();
    const std::tuple texts{to_string(typed)...};
    const Patiently released;
    return std::apply([&](const auto&... text) { return use((*open)(text)...); }, texts);
  }

 private:
  std::shared_ptr<Opener> opener() {
    std::shared_ptr<Opener>& own = opener_.get();
    if (!own) own = std::make_shared<Opener>(with_read_ahead(with_cache(access_.opener(), cache_)));
    return own;
  }

  CacheSettings cache_;
  Access access_;
  OfProcess<Opener> opener_;
};

// One version, which a forked child opens again. `files` must outlive it.
class OldFile {
 public:
  OldFile(Files& files, const nb::bytes& typed) : files_(files) {
    reader_.get() = files.with([](const Place& place) { return place.open(); }, typed);
    info_ = reader_.get()->info();
  }

  Row row() const { return row_of(info_); }

  nb::bytes read(uint64_t begin, uint64_t end) {
    std::shared_ptr<Reader> reader = reader_.get();
    if (!reader) {
      reader_.get() = reader = files_.with(
          [this](const Place& at) { return at.store->open_version(info_); }, to_bytes(info_.key));
    }
    end = std::min(end, info_.size);
    const uint64_t size = end - std::min(begin, end);
    PyObject* const made = PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size));
    if (made == nullptr) throw nb::python_error();
    auto bytes = nb::steal<nb::bytes>(made);
    if (size > 0) {
      const std::span out(PyBytes_AsString(made), size);
      const Patiently released;
      reader->read(begin, out);
    }
    return bytes;
  }

 private:
  Files& files_;
  ObjectInfo info_;
  OfProcess<Reader> reader_;
};

class NewFile {
 public:
  NewFile(Files& files, const nb::bytes& typed, bool is_exclusive) : key_(to_string(typed)) {
    const IfExists if_exists = is_exclusive ? IfExists::kFail : IfExists::kReplace;
    writer_.get() = files.with([&](const Place& place) { return place.create(if_exists); }, typed);
  }

  // The writer is taken out meanwhile, so that no other thread can use it; a failure drops it.
  void use(const std::function<void(Writer&)>& step, bool is_last) {
    std::shared_ptr<Writer> writer = std::move(writer_.get());
    if (!writer) {
      throw Error(
          Code::kUsage,
          "{}: cannot be written: it has ended or failed, or another thread or process has it",
          key_);
    }
    {
      const Patiently released;
      step(*writer);
      if (is_last) writer.reset();
    }
    writer_.get() = std::move(writer);
  }

  bool is_open() { return writer_.get() != nullptr; }

 private:
  std::string key_;
  OfProcess<Writer> writer_;
};

void bind_open_files(const nb::module_& module) {
  nb::class_<OldFile>(module, "OldFile")
      .def(nb::init<Files&, const nb::bytes&>(), nb::keep_alive<1, 2>())
      .def_prop_ro("row", &OldFile::row)
      .def("read", &OldFile::read, nb::arg("begin"), nb::arg("end"), "Less at the file's end.");
  nb::class_<NewFile>(module, "NewFile")
      .def(nb::init<Files&, const nb::bytes&, bool>())
      .def_prop_ro("is_open", &NewFile::is_open)
      .def("append",
           [](NewFile& self, const nb::bytes& bytes) {
             const std::string_view view(bytes.c_str(), bytes.size());
             self.use([view](Writer& writer) { writer.append(view); }, false);
           })
      .def("commit", [](NewFile& self) { self.use([](Writer& writer) { writer.commit(); }, true); })
      .def("discard", [](NewFile& self) {
        if (self.is_open()) self.use([](Writer& /*writer*/) {}, true);
      });
}

}  // namespace

void bind_files(const nb::module_& module) {
  nb::class_<Files>(module, "Files")
      .def(nb::init<CacheSettings, Access>())
      .def("stat",
           [](Files& self, const nb::bytes& typed) -> std::optional<Row> {
             const auto found = self.with([](const Place& place) { return place.stat(); }, typed);
             return found ? std::optional(row_of(*found)) : std::nullopt;
           })
      .def("list",
           [](Files& self, const nb::bytes& typed) {
             std::vector<Row> rows;
             for (const ObjectInfo& entry :
                  self.with([](const Place& at) { return at.store->list(at.key); }, typed))
               rows.push_back(row_of(entry));
             return rows;
           })
      .def("make_folder",
           [](Files& self, const nb::bytes& typed) {
             self.with([](const Place& place) { place.store->make_folder(place.key); }, typed);
           })
      .def("remove",
           [](Files& self, const nb::bytes& typed) {
             self.with([](const Place& place) { place.remove(); }, typed);
           })
      .def("remove_tree",
           [](Files& self, const nb::bytes& typed) { self.with(remove_tree, typed); })
      .def("copy", [](Files& self, const nb::bytes& from,
                      const nb::bytes& to) { self.with(copy_one, from, to); })
      .def(
          "move",
          [](Files& self, const nb::bytes& from, const nb::bytes& to) {
            return self.with(
                [](const Place& old, const Place& at) { return old.store->move(old.key, at.key); },
                from, to);
          },
          "False if it cannot be done in one step.");
  bind_open_files(module);
}

}  // namespace headrace
