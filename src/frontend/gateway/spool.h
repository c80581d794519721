// An answer's length comes before it, so a long one gathers in a file that has no name. A slow
// client then holds no memory.
#pragma once

#include "net/http_server.h"
#include "store/local_file.h"

namespace headrace::gateway {

// Its calls throw kIo.
class Spool {
 public:
  void add(std::string_view text);
  // With all that for its body.
  Reply finish(Reply reply) &&;

 private:
  void spill();

  std::string held_;
  std::shared_ptr<Descriptor> file_;
  uint64_t size_ = 0;
};

}  // namespace headrace::gateway
