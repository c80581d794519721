// This process's transfers by RDMA. Each is a read by the receiver, of memory that the sender has
// registered for that transfer alone. So no peer is ever given a key to write with.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/interrupt.h"
#include "net/rdma/window.h"

namespace headrace::rdma {

// Bytes that a peer may read while this lives.
class Exposure {
 public:
  virtual ~Exposure() = default;

  virtual const Window& window() const = 0;
  // The peer has said that it has them, so the memory can be used again.
  virtual void acknowledge() = 0;
};

// Thread-safe.
class Fabric {
 public:
  // That of HEADRACE_RDMA. Null if it is unset; if it cannot be opened, after a warning; and in the
  // child of a process that has opened it.
  static Fabric* of_process();

  virtual ~Fabric() = default;

  // Peers must have the same.
  virtual const std::string& provider() const = 0;
  // How long a transfer may take: HEADRACE_RDMA_PATIENCE, or 5 s.
  virtual Duration patience() const = 0;

  // Null if there is no room, or the provider hangs. A `reader` who goes on reading after its
  // acknowledgement sees only what was meant for the same. Throws kIo.
  virtual std::unique_ptr<Exposure> expose(const std::string& reader, uint64_t bytes,
                                           const std::function<void(std::span<char>)>& fill) = 0;

  // `into` has the window's size, and is not touched once this has returned. Throws kIo.
  virtual void pull(const Window& from, std::span<char> into) = 0;
};

}  // namespace headrace::rdma
