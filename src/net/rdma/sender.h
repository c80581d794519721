// The memory that peers read, and the endpoint that they read it through.
#pragma once

#include <map>

#include "net/rdma/driver.h"
#include "net/rdma/fabric.h"

namespace headrace::rdma {

// Thread-safe.
class Sender {
 public:
  explicit Sender(Driver& driver) : driver_(driver) {}

  // See Fabric.
  std::unique_ptr<Exposure> expose(const std::string& reader, uint64_t bytes,
                                   const std::function<void(std::span<char>)>& fill);

 private:
  struct Transfer;
  class Handle;
  struct Idle {
    std::vector<char*> full;
    std::vector<char*> emptied;
  };

  // Null if too many are in use.
  char* take_buffer(const std::string& reader);
  void give_back(const Transfer& transfer);
  // A task of the driver's.
  bool advance(Transfer& transfer, std::unique_ptr<Endpoint>& endpoint);

  Driver& driver_;
  std::mutex mutex_;
  std::map<std::string, Idle> idle_;  // By reader.
  size_t full_count_ = 0;
  size_t busy_count_ = 0;
};

}  // namespace headrace::rdma
