#include "support/checkpoints.h"

#include "support/files.h"

namespace headrace::checkpoint {

std::string bytes_in(const Tensor& tensor, const Box& box) {
  const Shape& shape = tensor.entry.shape;
  const uint64_t width = tensor.entry.dtype.width;
  std::string bytes;
  for (uint64_t element = 0; element < volume(box.size); ++element) {
    uint64_t at = 0;
    uint64_t stride = 1;
    uint64_t rest = element;
    for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
      at += (box.offset[axis] + (rest % box.size[axis])) * stride;
      rest /= box.size[axis];
    }
    bytes.append(tensor.bytes, at * width, width);
  }
  return bytes;
}

Box random_box(Dice& dice, const Shape& shape) {
  Box box = whole(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 || dice.one_in(2)) continue;
    box.offset[axis] = dice.between(0, shape[axis] - 1);
    box.size[axis] = dice.between(1, shape[axis] - box.offset[axis]);
  }
  return box;
}

std::vector<Chunk> random_chunks(Dice& dice, const Shape& shape, uint32_t ranks) {
  std::vector<Box> boxes{whole(shape)};
  for (uint64_t cuts = shape.empty() ? 0 : dice.between(0, 2); cuts > 0; --cuts) {
    const size_t axis = dice.between(0, shape.size() - 1);
    const uint64_t size = divide_up(shape[axis], dice.between(1, 5));
    const bool is_grid = !dice.one_in(3);
    for (Box box : std::exchange(boxes, {})) {
      while (box.size[axis] > size && (is_grid || dice.one_in(2))) {
        boxes.emplace_back(box).size[axis] = size;
        box.offset[axis] += size;
        box.size[axis] -= size;
      }
      boxes.push_back(box);
    }
  }
  std::vector<Chunk> chunks;
  const bool is_regular = dice.one_in(2);
  for (const Box& box : boxes) {
    const uint64_t rank = is_regular ? chunks.size() % ranks : dice.between(0, ranks - 1);
    chunks.push_back({box, static_cast<uint32_t>(rank)});
  }
  return chunks;
}

State random_state(uint64_t seed, uint32_t ranks) {
  Dice dice(seed);
  State state(dice.between(3, 9));
  for (size_t number = 0; number < state.size(); ++number) {
    Tensor& tensor = state[number];
    const std::string group = number % 2 == 0 ? "model" : "optimizer";
    tensor.entry = {
        .name = fmt::format("{}.t{}{}", group, number, dice.pick({"", "#1", "\"é"})),
        .dtype = dtype_named(dice.pick({"U8", "BF16", "F32", "I64"})).value_or(DType()),
        .shape = dice.pick<Shape>({{}, {0, 3}, {7}, {5001}, {37, 11}, {301, 257}, {9, 20, 33}}),
        .group = group};
    if (number == 0) tensor.entry.shape = {61, 47};
    tensor.bytes = random_bytes(tensor.entry.bytes(), mix(seed, number));
    if (!dice.one_in(3) && !tensor.bytes.empty()) {
      tensor.chunks = random_chunks(dice, tensor.entry.shape, ranks);
    }
  }
  return state;
}

std::shared_ptr<Saving> start_save(Saver& saver, const Attempt& attempt, const State& state,
                                   uint32_t rank, uint32_t ranks) {
  Snapshot snapshot{.own = std::to_string(rank)};
  std::vector<std::string> memory;
  for (const Tensor& tensor : state) {
    const size_t entry = snapshot.entries.size();
    snapshot.entries.push_back(tensor.entry);
    if (tensor.chunks.empty()) {
      snapshot.pieces.push_back({entry, whole(tensor.entry.shape), 0});
      memory.push_back(tensor.bytes);
    }
    for (const Chunk& chunk : tensor.chunks) {
      if (chunk.rank != rank) continue;
      snapshot.pieces.push_back({entry, chunk.box, 1});
      memory.push_back(bytes_in(tensor, chunk.box));
    }
  }
  snapshot.entries.push_back({.name = "rank", .value = std::to_string(rank)});
  std::vector<const char*> addresses(memory.size());
  std::ranges::transform(memory, addresses.begin(), [](const std::string& m) { return m.data(); });
  const Share share{rank, ranks};
  const Source none;
  return saver.save(attempt, std::move(snapshot), {&share, 1}, memory_source(addresses, 2, none));
}

Job::Job(const Place& place, uint32_t ranks, SaverOptions options) {
  options.world_size = ranks;
  options.memory_bytes = kMiB;
  for (options.rank = 0; options.rank < ranks; ++options.rank) {
    savers_.push_back(std::make_unique<Saver>(place, options));
  }
}

std::vector<std::string> Job::save(uint64_t step, const State& state, uint32_t absent) {
  const Attempt attempt{step, run_, tries_[step]++};
  const auto ranks = static_cast<uint32_t>(savers_.size());
  std::vector<std::string> failures(ranks);
  parallel_for(ranks, ranks, [&](size_t rank) {
    if (rank == absent) return;
    try {
      start_save(*savers_[rank], attempt, state, static_cast<uint32_t>(rank), ranks)->wait();
    } catch (const Error& error) {
      failures[rank] = error.what();
    }
  });
  return failures;
}

bool Job::saves(uint64_t step, const State& state) {
  const std::vector<std::string> failures = save(step, state);
  EXPECT_EQ(failures, std::vector<std::string>(failures.size()));
  return failures[0].empty();
}

bool holds(Checkpoint& checkpoint, const State& state) {
  const std::vector<Entry>& entries = checkpoint.manifest().entries;
  if (entries.size() != state.size() + 1) return false;
  std::vector<std::string> read(state.size());
  std::vector<Want> wants;
  for (size_t number = 0; number < state.size(); ++number) {
    read[number].resize(entries[number].bytes());
    wants.push_back({number, whole(entries[number].shape), read[number]});
  }
  checkpoint.read(wants);
  return std::ranges::equal(read, state, {}, {}, &Tensor::bytes);
}

std::vector<uint64_t> steps_in(const Place& place) {
  std::vector<uint64_t> steps;
  for (const Listed& listed : list_checkpoints(place)) steps.push_back(listed.commit.step);
  return steps;
}

size_t count_folders(const Place& place) {
  return std::ranges::count_if(place.store->list(place.key), [](const ObjectInfo& entry) {
    return Attempt::named(Place{nullptr, entry.key}.name()).has_value();
  });
}

}  // namespace headrace::checkpoint
