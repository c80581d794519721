// States of random tensors, and jobs whose ranks are threads.
#pragma once

#include "checkpoint/catalog.h"
#include "checkpoint/saver.h"
#include "support/dice.h"

namespace headrace::checkpoint {

struct Tensor {
  Entry entry;
  std::string bytes;
  std::vector<Chunk> chunks;  // With none, every rank has all of it.
};

using State = std::vector<Tensor>;

// The plain way, an element at a time.
std::string bytes_in(const Tensor& tensor, const Box& box);

Box random_box(Dice& dice, const Shape& shape);
// Boxes that make up the shape, in a grid or not.
std::vector<Chunk> random_chunks(Dice& dice, const Shape& shape, uint32_t ranks);
State random_state(uint64_t seed, uint32_t ranks);

std::shared_ptr<Saving> start_save(Saver& saver, const Attempt& attempt, const State& state,
                                   uint32_t rank, uint32_t ranks);

class Job {
 public:
  Job(const Place& place, uint32_t ranks, SaverOptions options = {});

  // Every rank but `absent` saves. Returns each one's failure, or an empty text.
  std::vector<std::string> save(uint64_t step, const State& state, uint32_t absent = ~0U);
  bool saves(uint64_t step, const State& state);

 private:
  std::string run_ = new_run();
  std::map<uint64_t, uint64_t> tries_;
  std::vector<std::unique_ptr<Saver>> savers_;
};

// Reads all of it.
bool holds(Checkpoint& checkpoint, const State& state);

std::vector<uint64_t> steps_in(const Place& place);
// Of the folders that attempts have made.
size_t count_folders(const Place& place);

}  // namespace headrace::checkpoint
