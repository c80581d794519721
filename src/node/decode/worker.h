// A decoding worker: this program again, in a sandbox, with one socket to its node. Both ends.
#pragma once

#include <sys/types.h>

#include <memory>

#include "loader/media/decoding.h"
#include "store/local_file.h"

namespace headrace::node {

// `headrace` is a worker when this is its first argument, and its memory in bytes the second.
inline constexpr std::string_view kWorkerFlag = "--decoding-worker";

[[noreturn]] void run_worker(uint64_t memory_bytes);

// Belongs to the thread that made it, and dies with that. Nothing that it says is trusted.
class Worker {
 public:
  enum class Verdict : std::uint8_t { kDecoded, kUndecodable, kOtherDecoder };

  // It and `decode` throw kIo if the process fails, after which it must be dropped.
  explicit Worker(uint64_t memory_bytes);
  ~Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;

  // `decoder` is the digest of the id that its own must have. Its waits can be interrupted.
  Verdict decode(const Decoding& work, std::string_view bytes, std::string_view decoder,
                 std::string& result);

  // Since it started.
  Duration cpu_time() const;

 private:
  void send(std::string_view bytes) const;
  void receive(std::span<char> out) const;
  void wait_for(short event) const;

  std::unique_ptr<Descriptor> socket_;
  pid_t process_ = 0;
  clockid_t clock_ = 0;
};

}  // namespace headrace::node
