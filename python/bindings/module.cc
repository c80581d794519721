#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <system_error>

#include "bindings.h"
#include "cli/cli.h"

namespace headrace {
namespace {

const char* class_of(Code code) {
  switch (code) {
    case Code::kUsage:
      return "UsageError";
    case Code::kInvalid:
      return "InputError";
    case Code::kNotFound:
      return "NotFoundError";
    case Code::kExists:
      return "ExistsError";
    case Code::kCorrupt:
      return "CorruptError";
    case Code::kChanged:
      return "ChangedError";
    case Code::kState:
      return "StateError";
    case Code::kIo:
      return "StorageError";
    case Code::kDenied:
      return "DeniedError";
    default:
      return "Error";
  }
}

void raise(const Error& error) {
  try {
    const nb::object type = nb::module_::import_("headrace.errors").attr(class_of(error.code()));
    const nb::object raised = type(to_str(error.what()), to_str(error.hint()));
    if (error.errno_value() != 0) raised.attr("errno") = error.errno_value();
    PyErr_SetObject(type.ptr(), raised.ptr());
  } catch (nb::python_error& pending) {  // A signal's handler has raised.
    pending.restore();
  }
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error);
  } catch (const std::system_error& error) {  // No thread could be started, for one.
    raise(Error(Code::kIo, "{}", error.what()));
  }
}

int run_command(const std::vector<nb::bytes>& arguments) {
  std::vector<std::string> texts(arguments.size());
  std::ranges::transform(arguments, texts.begin(), [](const nb::bytes& b) { return to_string(b); });
  const WithoutGil released;
  return run_cli(texts, python_plugins(), python_open_pickled());
}

}  // namespace

nb::str to_str(std::string_view text) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
}

}  // namespace headrace

// NOLINTNEXTLINE: the macro's names and casts are nanobind's.
NB_MODULE(_core, module) {
  using namespace headrace;
  module.doc() = "The native core of Headrace. Use the `headrace` package instead.";
  // A loader held by a daemon thread or a global outlives the module, and that is no fault.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.def("run_command", run_command, nb::arg("arguments"),
             "Run `headrace`, and return its exit status.");
  bind_cluster(module);
  bind_dataset(module);
  bind_files(module);
  bind_loader(module);
  bind_media(module);
  bind_media_dataset(module);
  bind_plugins(module);
  bind_prepare(module);
  bind_checkpoint(module);
  bind_saver(module);
}
