#include "simulation/workload.h"

namespace headrace::simulation {
namespace {

constexpr uint64_t kManifestBytes = 55 * kKiB;
constexpr uint64_t kHeaderBytes = 4 * kKiB;
constexpr uint64_t kSummedBytes = 32 * kKiB;
// A restore makes 32 reads of 8 MiB at once, and a follower 16 of a block from 4 files.
constexpr size_t kRestoreReads = 32;
constexpr uint64_t kRestoreReadBytes = 8 * kMiB;
constexpr size_t kFollowerBlocks = 16;
constexpr size_t kFollowerFiles = 4;

Read all_of(const File& file) { return {&file, {0, file.object.size}}; }

std::string name_of(uint64_t number, std::string_view suffix) {
  return fmt::format("run/step-00001000-0123456789abcdef-0/model-{:05}.safetensors{}", number,
                     suffix);
}

Workload whole_files(World& world, const Field& job) {
  Workload workload;
  Stage& stage = workload.stages.emplace_back(Stage{{}, kFollowerBlocks, kFollowerFiles});
  for (uint64_t number = 0; number < job["files"].integer(); ++number) {
    workload.files.push_back(
        &world.file(fmt::format("model/{:05}", number), job["file_bytes"].integer()));
    stage.reads.push_back(all_of(*workload.files.back()));
  }
  workload.readers.assign(job["readers"].integer(), {&stage});
  return workload;
}

// With fewer files than parts, each part is a stripe of each of the first file's tensors.
Workload restore(World& world, const Field& job) {
  const uint64_t files = job["files"].integer();
  const uint64_t bytes = job["file_bytes"].integer();
  const uint64_t parts = job["parts"].integer();
  Workload workload;
  const File& manifest = world.file("run/checkpoint.json", kManifestBytes);
  const Stage& opening = workload.stages.emplace_back(Stage{{all_of(manifest)}});
  for (uint64_t number = 0; number < files; ++number) {
    workload.files.push_back(&world.file(name_of(number, ""), kHeaderBytes + bytes));
    workload.files.push_back(
        &world.file(name_of(number, ".sum"), 4 * divide_up(bytes, kSummedBytes)));
  }
  std::vector<std::vector<const Stage*>> by_part;
  for (uint64_t part = 0; part < parts; ++part) {
    Stage& heads = workload.stages.emplace_back(Stage{{}, kRestoreReads});
    Stage& tensors = workload.stages.emplace_back(Stage{{}, kRestoreReads});
    const Interval own =
        files < parts ? Interval{0, 1} : Interval{part * files / parts, (part + 1) * files / parts};
    const uint64_t count = files < parts ? job["tensors"].integer() : 1;
    const uint64_t length = files < parts ? bytes / count / parts : bytes;
    for (uint64_t number = own.begin; number < own.end; ++number) {
      const File* const shard = workload.files[2 * number];
      heads.reads.push_back({shard, {0, kHeaderBytes}});
      heads.reads.push_back(all_of(*workload.files[(2 * number) + 1]));
      for (uint64_t tensor = 0; tensor < count; ++tensor) {
        const uint64_t begin =
            kHeaderBytes + (tensor * bytes / count) + (files < parts ? part * length : 0);
        tensors.reads.push_back({shard, {begin, begin + length}});
      }
    }
    tensors.blocks_at_once *= divide_up(std::min(length, kRestoreReadBytes), kBlockBytes);
    by_part.push_back({&opening, &heads, &tensors});
  }
  workload.files.push_back(&manifest);
  for (uint64_t rank = 0; rank < job["readers"].integer() && parts > 0; ++rank)
    workload.readers.push_back(by_part[rank % parts]);
  return workload;
}

}  // namespace

uint64_t Workload::bytes() const {
  uint64_t total = 0;
  for (const auto& reader : readers) {
    for (const Stage* stage : reader) {
      for (const Read& read : stage->reads) total += read.range.size();
    }
  }
  return total;
}

Workload make_workload(World& world, const Field& job) {
  const std::string& kind = job["kind"].text();
  Workload workload;
  if (kind == "first batch") {
    workload = first_batch(world, job);
  } else if (kind == "restore") {
    workload = restore(world, job);
  } else if (kind == "files") {
    workload = whole_files(world, job);
  } else {
    throw job["kind"].complaint("is not a kind of job");
  }
  workload.readers_of_host = job["readers_of_host"].integer(1);
  return workload;
}

}  // namespace headrace::simulation
