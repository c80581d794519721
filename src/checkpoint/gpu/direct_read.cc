#include "checkpoint/gpu/direct_read.h"

namespace headrace::checkpoint {
namespace {

// What a stored chunk has of the box.
struct Run {
  Chunk chunk;
  Box part;
  Interval range;  // In the chunk.
};

Box common_part(const Box& a, const Box& b) {
  Box part = a;
  for (size_t axis = 0; axis < a.size.size(); ++axis) {
    part.offset[axis] = std::max(a.offset[axis], b.offset[axis]);
    part.size[axis] =
        std::min(a.offset[axis] + a.size[axis], b.offset[axis] + b.size[axis]) - part.offset[axis];
  }
  return part;
}

// None unless each is contiguous, and they are long.
std::vector<Run> runs_of(const Layout& layout, const Box& box, uint64_t width) {
  std::vector<Run> runs;
  for (Chunk& chunk : layout.overlapping(box)) {
    Box part = common_part(chunk.box, box);
    const Overlap overlap(chunk.box, part, width);
    const uint64_t bytes = volume(part.size) * width;
    const Interval range{overlap.offset(Overlap::kSource, 0),
                         overlap.offset(Overlap::kSource, bytes - 1) + 1};
    if (range.size() != bytes) return {};
    runs.push_back({std::move(chunk), std::move(part), range});
  }
  if (volume(box.size) * width < runs.size() * GpuBuffer::kLeastBytes) runs.clear();
  return runs;
}

// Returns where the run is in the buffer.
uint64_t fetch(const Shard& shard, const Entry& entry, const Run& run, GpuBuffer& buffer) {
  const Shard::Location& location = shard.find(entry.stored_name(), entry.dtype, run.chunk.box);
  const Interval chunk = location.range;
  const uint64_t piece = piece_bytes(chunk.size());
  const Interval pieces{
      chunk.begin + (run.range.begin / piece * piece),
      std::min(chunk.begin + (divide_up(run.range.end, piece) * piece), chunk.end)};
  const uint64_t first = pieces.begin / cufile::kAlignment * cufile::kAlignment;
  buffer.read(shard.key(), {first, pieces.end});
  if (!shard.matches(location, pieces.begin,
                     buffer.crcs({pieces.begin - first, pieces.end - first}, piece))) {
    throw Error(Code::kCorrupt, "{}: what cuFile read does not match its checksum", shard.key());
  }
  return chunk.begin + run.range.begin - first;
}

}  // namespace

bool read_directly(Checkpoint& checkpoint, size_t entry, const Box& box, GpuBuffer& buffer,
                   const Deliver& deliver) {
  const Entry& tensor = checkpoint.manifest().entries.at(entry);
  if (checkpoint.is_far() || !tensor.is_tensor() || !is_inside(box, tensor.shape)) return false;
  const std::vector<Run> runs =
      runs_of(checkpoint.manifest().layouts[tensor.layout], box, tensor.dtype.width);
  return !runs.empty() && buffer.attempt([&] {
    for (const Run& run : runs) {
      const auto shard = checkpoint.shard({tensor.group, run.chunk.rank}, tensor.stored_name());
      deliver(run.part, fetch(*shard, tensor, run, buffer));
    }
  });
}

}  // namespace headrace::checkpoint
