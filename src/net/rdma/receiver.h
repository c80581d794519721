// Reads from peers, into a pool of registered buffers.
#pragma once

#include <map>

#include "net/rdma/driver.h"

namespace headrace::rdma {

// Thread-safe.
class Receiver {
 public:
  explicit Receiver(Driver& driver) : driver_(driver) {}

  // See Fabric.
  void pull(const Window& from, std::span<char> into);

 private:
  struct Transfer;

  char* take_buffer();
  void give_back(char* buffer, bool is_reusable);
  // A task of the driver's.
  bool advance(Transfer& transfer, std::unique_ptr<Endpoint>& endpoint);
  bool try_to_finish(Transfer& transfer, std::unique_ptr<Endpoint>& endpoint);

  Driver& driver_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<char*> idle_;
  size_t busy_count_ = 0;
  // The driver's.
  std::map<char*, Region> regions_;
  uint64_t openings_ = 0;
};

}  // namespace headrace::rdma
