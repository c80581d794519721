// A request is a header's size, the header in JSON, and the item's bytes. Its answer is a verdict
// in one byte, and any result.
#include "node/decode/worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/settings.h"
#include "media/decode.h"
#include "node/decode/sandbox.h"

namespace headrace::node {
namespace {

using media::Kind;
using Verdict = Worker::Verdict;

Json as_json(const media::Timeline& timeline) {
  return {timeline.tick_numerator, timeline.tick_denominator, timeline.ticks, timeline.keyframes,
          timeline.is_counted};
}

media::Timeline read_timeline(const Json& all) { return {all[0], all[1], all[2], all[3], all[4]}; }

// The worker ends when its node does.
void read_all(std::span<char> out) {
  while (!out.empty()) {
    const ssize_t count = ::read(STDIN_FILENO, out.data(), out.size());
    if (count <= 0) ::_exit(0);
    out = out.subspan(count);
  }
}

void write_all(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(STDIN_FILENO, bytes.data(), bytes.size());
    if (count <= 0) ::_exit(0);
    bytes.remove_prefix(count);
  }
}

std::string decoder_of(Kind kind) {
  try {
    return digest_of(media::decoder_id(kind));
  } catch (const Error&) {
    return "none";
  }
}

void serve_one(const std::array<std::string, 3>& decoders) {
  std::array<char, sizeof(uint64_t)> size{};
  read_all(size);
  std::string text(load<uint64_t>(size.data()), '\0');
  read_all(text);
  const Field header = Field::parse(text, "the request", Code::kUsage);
  const media::Job job = media::read_job(header["job"]);
  std::string bytes(header["bytes"].integer(), '\0');
  read_all(bytes);
  Verdict verdict = Verdict::kOtherDecoder;
  std::vector<char> result;
  try {
    if (header["decoder"].text() == decoders.at(static_cast<size_t>(job.kind))) {
      result.resize(job.result_bytes());
      media::decode(media::Input::of(bytes), job, read_timeline(header["timeline"].json()), result);
      verdict = Verdict::kDecoded;
    }
  } catch (const std::exception&) {
    verdict = Verdict::kUndecodable;
  }
  write_all(std::string(1, static_cast<char>(verdict)));
  if (verdict == Verdict::kDecoded) write_all({result.data(), result.size()});
}

// Under `python -m headrace serve`, this process is not the native command.
std::string own_program() {
  std::error_code ignored;
  const bool is_python = std::filesystem::read_symlink("/proc/self/exe", ignored)
                             .filename()
                             .string()
                             .starts_with("python");
  if (!is_python) return "/proc/self/exe";
  const auto beside = std::filesystem::path(program_invocation_name).replace_filename("headrace");
  return beside.has_parent_path() && std::filesystem::exists(beside, ignored) ? beside.string()
                                                                              : "headrace";
}

// It gets none of the node's credentials.
pid_t spawn(int socket, uint64_t memory_bytes) {
  std::array<std::string, 3> words = {"headrace", std::string(kWorkerFlag),
                                      std::to_string(memory_bytes)};
  const std::array<char*, 4> arguments = {words[0].data(), words[1].data(), words[2].data(),
                                          nullptr};
  std::string libraries = "LD_LIBRARY_PATH=" + environment("LD_LIBRARY_PATH").value_or("");
  const std::array<char*, 2> variables = {libraries.ends_with('=') ? nullptr : libraries.data(),
                                          nullptr};
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, socket, STDIN_FILENO);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  ::posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  pid_t process = 0;
  const int problem = ::posix_spawnp(&process, own_program().c_str(), &actions, nullptr,
                                     arguments.data(), variables.data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (problem != 0) throw system_error(problem, "start", "a decoding worker");
  return process;
}

}  // namespace

void run_worker(uint64_t memory_bytes) {
  try {
    const std::array<std::string, 3> decoders = {decoder_of(Kind::kImage), decoder_of(Kind::kVideo),
                                                 decoder_of(Kind::kAudio)};
    // Fresh pages for each item would cost a tenth of a small one.
    ::mallopt(M_MMAP_THRESHOLD, 32 * kMiB);
    ::mallopt(M_TRIM_THRESHOLD, 64 * kMiB);
    enter_sandbox(memory_bytes);
    while (true) serve_one(decoders);
  } catch (const std::exception& problem) {
    warn(problem.what());
  }
  ::_exit(1);
}

Worker::Worker(uint64_t memory_bytes) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw system_error(errno, "start", "a decoding worker");
  socket_ = std::make_unique<Descriptor>(ends[0]);
  const Descriptor other(ends[1]);
  process_ = spawn(other.get(), memory_bytes);
  ::clock_getcpuclockid(process_, &clock_);
}

Worker::~Worker() {
  ::kill(process_, SIGKILL);
  ::waitpid(process_, nullptr, 0);
}

Duration Worker::cpu_time() const {
  timespec time{};
  ::clock_gettime(clock_, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec / 1000);
}

void Worker::wait_for(short event) const {
  if (errno != EAGAIN && errno != EINTR) throw Error(Code::kIo, "a decoding worker has crashed");
  check_interrupt();
  pollfd wanted{socket_->get(), event, 0};
  ::poll(&wanted, 1, static_cast<int>(kInterruptInterval.count() / 1000));
}

void Worker::send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        ::send(socket_->get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0)
      bytes.remove_prefix(count);
    else
      wait_for(POLLOUT);
  }
}

void Worker::receive(std::span<char> out) const {
  while (!out.empty()) {
    errno = 0;
    const ssize_t count = ::recv(socket_->get(), out.data(), out.size(), MSG_DONTWAIT);
    if (count > 0)
      out = out.subspan(count);
    else
      wait_for(POLLIN);
  }
}

Verdict Worker::decode(const Decoding& work, std::string_view bytes, std::string_view decoder,
                       std::string& result) {
  const std::string header = dump_json({{"job", as_json(work.job)},
                                        {"timeline", as_json(work.timeline())},
                                        {"bytes", bytes.size()},
                                        {"decoder", decoder}});
  std::string start;
  append_value<uint64_t>(start, header.size());
  send(start + header);
  send(bytes);
  char said = 0;
  receive({&said, 1});
  if (said == static_cast<char>(Verdict::kOtherDecoder)) return Verdict::kOtherDecoder;
  if (said != static_cast<char>(Verdict::kDecoded)) return Verdict::kUndecodable;
  result.resize(work.result_bytes());
  receive(result);
  return Verdict::kDecoded;
}

}  // namespace headrace::node
