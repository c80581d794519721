// One endpoint of libfabric, which is loaded at run time. One thread may use it at a time.
// Failures throw Error.
#pragma once

#include <array>
#include <memory>
#include <span>

#include "base/interrupt.h"
#include "net/rdma/window.h"

namespace headrace::rdma {

// Memory that an endpoint has registered. The endpoint's end closes it too.
struct Region {
  uint64_t number = 0;  // No other endpoint's has the same.
  char* memory = nullptr;
  Window window;
};

// It stays in place until its read has ended, or the endpoint has.
struct Reading {
  std::array<void*, 8> for_provider{};
  bool has_ended = false;
  std::string failure;
};

class Endpoint {
 public:
  // "PROVIDER" or "PROVIDER@HOST". One that uses sockets stays on loopback unless given a host.
  static std::unique_ptr<Endpoint> open(const std::string& setting);
  virtual ~Endpoint() = default;

  // For reads to land in. No peer can reach it.
  virtual Region add_local(std::span<char> memory) = 0;
  // Whoever has the window can read these bytes and no others, until `close`.
  virtual Region expose(std::span<char> memory) = 0;
  virtual void close(const Region& region) = 0;

  // False if it must be tried again after `progress`.
  virtual bool start_read(const Window& from, const Region& into, Reading& reading) = 0;
  // Ends reads. A provider in software also moves bytes only here, for its peers too.
  virtual void progress() = 0;
  // A descriptor that turns readable when there is progress to make. -1 if there may be some
  // already, or the provider has none.
  virtual int wait_descriptor() = 0;
};

}  // namespace headrace::rdma
