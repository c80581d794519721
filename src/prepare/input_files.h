// Opens the inputs one after another. Remote ones are asked for before their turn, so that a folder
// of small files does not cost a round trip for each.
#pragma once

#include <deque>

#include "prepare/inputs.h"
#include "store/read_ahead.h"

namespace headrace {

class InputFiles {
 public:
  // Keeps a reference to `inputs`.
  InputFiles(const std::vector<Input>& inputs, size_t first) : inputs_(inputs), opened_(first) {}

  // The next input, in the version that was found.
  std::shared_ptr<Reader> next();

 private:
  void open_one();

  const std::vector<Input>& inputs_;
  size_t opened_;
  ReadAhead read_ahead_;
  std::deque<std::shared_ptr<Reader>> waiting_;
  uint64_t waiting_bytes_ = 0;
};

}  // namespace headrace
