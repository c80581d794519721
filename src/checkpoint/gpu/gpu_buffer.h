// Memory on a GPU, between its tensors and local files. No byte that passes through it visits the
// host, so the GPU takes the checksums.
#pragma once

#include <map>

#include "checkpoint/gpu/cufile.h"
#include "checkpoint/source.h"
#include "checkpoint/sums.h"
#include "store/local_file.h"

namespace headrace::checkpoint {

// For one thread. After its first failure it does nothing more, and callers go by the host's
// memory.
class GpuBuffer {
 public:
  // Less than this is quicker among others, by the host.
  static constexpr uint64_t kLeastBytes = kMiB;
  // What a read may need beside its bytes, for whole pieces and alignment.
  static constexpr uint64_t kSlackBytes = 128 * kKiB;

  // `remainders` gives CRCs of the memory that began at 0 and are not inverted, or none on failure.
  GpuBuffer(std::span<char> memory, PieceCrcs remainders)
      : memory_(memory), remainders_(std::move(remainders)) {}

  // This process cannot read it.
  std::span<char> memory() const { return memory_; }
  uint64_t moved_bytes() const { return moved_bytes_; }
  // Empty if there has been none.
  const std::string& failure() const { return failure_; }

  // Runs `work`, and notes what it throws. False if it has failed, now or before.
  bool attempt(const std::function<void()>& work);

  // These are for `attempt`. Both ranges are the file's, and begin aligned.
  void read(const std::string& path, Interval range);
  void write(int descriptor, const std::string& path, Interval range);
  // The range is the memory's.
  std::vector<uint32_t> crcs(Interval range, uint64_t piece) const;

 private:
  struct OpenFile {
    explicit OpenFile(const std::string& path);

    Descriptor descriptor;
    cufile::File file;
  };

  const cufile::Memory& registered(uint64_t bytes);

  std::span<char> memory_;
  PieceCrcs remainders_;
  std::optional<cufile::Memory> registered_;
  std::map<std::string, OpenFile> files_;
  uint64_t moved_bytes_ = 0;
  std::string failure_;
};

// The pieces of a snapshot that can be written from a GPU.
struct GpuSource {
  GpuBuffer& buffer;
  std::vector<bool> holds;  // By piece.
  Source gather;            // Its fills lie in the buffer.
};

}  // namespace headrace::checkpoint
