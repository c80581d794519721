#include "checkpoint/gpu/gpu_buffer.h"

#include <fcntl.h>

#include "base/checksum.h"
#include "base/error.h"

namespace headrace::checkpoint {
namespace {

constexpr size_t kMostOpenFiles = 64;

// A CRC is its bytes' remainder, and that of as many zeros.
uint32_t crc_of_zeros(uint64_t bytes) { return crc32c(std::string(bytes, '\0')); }

}  // namespace

GpuBuffer::OpenFile::OpenFile(const std::string& path)
    : descriptor(path, O_RDONLY | O_DIRECT, "open for direct reads"),
      file(descriptor.get(), path) {}

bool GpuBuffer::attempt(const std::function<void()>& work) {
  try {
    check_interrupt();
    if (failure_.empty()) work();
  } catch (const Error& error) {
    if (error.code() == Code::kCancelled) throw;
    failure_ = error.what();
  }
  return failure_.empty();
}

const cufile::Memory& GpuBuffer::registered(uint64_t bytes) {
  if (bytes > memory_.size() / cufile::kAlignment * cufile::kAlignment)
    throw Error(Code::kUsage, "{} bytes do not fit the GPU's buffer", bytes);
  if (!registered_) registered_.emplace(memory_);
  return *registered_;
}

void GpuBuffer::read(const std::string& path, Interval range) {
  const cufile::Memory& memory = registered(range.size());
  if (files_.size() == kMostOpenFiles && !files_.contains(path)) files_.clear();
  files_.try_emplace(path, path).first->second.file.read(range, memory);
  moved_bytes_ += range.size();
}

void GpuBuffer::write(int descriptor, const std::string& path, Interval range) {
  const cufile::Memory& memory = registered(range.size());
  cufile::File(descriptor, path).write(range, memory);
  moved_bytes_ += range.size();
}

std::vector<uint32_t> GpuBuffer::crcs(Interval range, uint64_t piece) const {
  std::vector<uint32_t> sums = remainders_(range, piece);
  if (sums.size() != divide_up(range.size(), piece))
    throw Error(Code::kIo, "the GPU has no memory left to take checksums in");
  const uint32_t of_whole = crc_of_zeros(piece);
  for (uint32_t& sum : sums) sum ^= of_whole;
  if (range.size() % piece != 0) sums.back() ^= of_whole ^ crc_of_zeros(range.size() % piece);
  return sums;
}

}  // namespace headrace::checkpoint
