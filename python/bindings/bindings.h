// What the binding files share. Each binds one topic.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <string>
#include <string_view>

#include "cli/cli.h"

namespace headrace {

namespace nb = nanobind;

struct Batch;

void bind_batch_media(const nb::module_& module);
// None if its run has none.
nb::object media_of(const Batch& batch);
void bind_checkpoint(nb::module_& module);
void bind_cluster(nb::module_& module);
void bind_dataset(const nb::module_& module);
void bind_files(const nb::module_& module);
void bind_loader(const nb::module_& module);
void bind_media(nb::module_& module);
void bind_media_dataset(const nb::module_& module);
void bind_prepare(nb::module_& module);
void bind_saver(nb::module_& module);

// Paths cross as bytes, since a file's name need not be UTF-8.
inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes to_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }
nb::str to_str(std::string_view text);

// Runs the handlers of signals that have arrived, and throws what they raise. Needs the GIL.
inline void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Lets other Python threads run.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  // An exiting interpreter ends a daemon thread that asks for the GIL by unwinding its stack, which
  // would abort the process here. The thread sleeps instead, as it does from Python 3.14 on.
  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) ::pause();
    }
  }

 private:
  PyThreadState* state_;
};

// Lets other Python threads run, and a signal's handler end a wait for a store by raising.
class Patiently {
 public:
  Patiently()
      : until_signal_([is_main = ::gettid() == ::getpid()] {
          if (!is_main) return;  // Handlers run on no other thread.
          const nb::gil_scoped_acquire gil;
          check_signals();
        }) {}

 private:
  Interruptible until_signal_;
  WithoutGil released_;
};

// The tokenizers and the Parquet reader of `headrace._plugins`. Any thread may call them.
Plugins python_plugins();
OpenPickled python_open_pickled();
void bind_plugins(const nb::module_& module);

}  // namespace headrace
