// What the bindings for saving and for restoring share.
#pragma once

#include <unordered_map>

#include "base/process.h"
#include "bindings.h"
#include "checkpoint/gpu/gpu_buffer.h"
#include "checkpoint/snapshot.h"
#include "checkpoint/source.h"

namespace headrace {

// Owns what has threads or connections. A forked child has neither, and so never destroys it.
template <typename T>
class Owned {
 public:
  template <typename... Arguments>
  explicit Owned(Arguments&&... arguments)
      : object_(std::make_unique<T>(std::forward<Arguments>(arguments)...)) {}
  ~Owned() { close(); }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  Owned(Owned&&) = delete;
  Owned& operator=(Owned&&) = delete;

  T* operator->() const { return &**this; }
  T& operator*() const {
    if (generation_ != fork_generation()) {
      throw Error(Code::kUsage,
                  "checkpoints that were opened before a fork cannot be used after it")
          .with_hint("make a new Checkpointer in this process");
    }
    if (!object_) throw Error(Code::kUsage, "the checkpoints are closed");
    return *object_;
  }

  void close() {
    [[maybe_unused]] const T* parents =
        generation_ == fork_generation() ? nullptr : object_.release();
    object_.reset();
  }

 private:
  uint64_t generation_ = fork_generation();
  std::unique_ptr<T> object_;
};

struct PythonSnapshot {
  checkpoint::Snapshot snapshot;
  std::vector<const char*> addresses;  // Of the pieces; null for those that Python copies.
  std::unordered_map<uintptr_t, size_t> entry_at;  // By a tensor's address, to find ties.
};

// Needs the GIL.
void call_copier(nb::handle copier, std::span<const checkpoint::Fill> fills);

// Of a `_gpudirect.GpuDirect`, which must outlive it; null for None. Needs the GIL.
std::unique_ptr<checkpoint::GpuSource> gpu_source_of(nb::handle source);
void bind_gpu(nb::module_& module);

inline Duration as_duration(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

}  // namespace headrace
