#include "store/s3/credential_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "base/integers.h"
#include "base/settings.h"
#include "store/s3/credential_text.h"

namespace headrace::s3 {
namespace {

constexpr Duration kLongestRun = std::chrono::minutes(2);
constexpr size_t kLongestOutputBytes = kMiB;
constexpr int kPollMs = 10;

// Killed if it is dropped while it runs.
class Child {
 public:
  Child(std::string command, const std::string& origin) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw system_error(errno, "start", origin);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    // This process's input may be the data that it is to read.
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    std::string shell = "/bin/sh";
    std::string flag = "-c";
    const std::array<char*, 4> arguments{shell.data(), flag.data(), command.data(), nullptr};
    const int failure =
        ::posix_spawn(&id_, shell.c_str(), &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    ::close(ends[1]);
    output_ = ends[0];
    if (failure != 0) {
      ::close(output_);
      throw system_error(failure, "start", origin);
    }
  }

  ~Child() {
    ::close(output_);
    if (has_ended()) return;
    ::kill(id_, SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }

  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // In a process that ignores SIGCHLD, the status is lost and counts as success.
  bool has_ended() {
    has_ended_ = has_ended_ || ::waitpid(id_, &status_, WNOHANG) != 0;
    return has_ended_;
  }

  int exit_status() const {
    return WIFEXITED(status_) ? WEXITSTATUS(status_) : 128 + WTERMSIG(status_);
  }

  // False if nothing is waiting.
  bool read_into(std::string& text) const {
    pollfd ready{.fd = output_, .events = POLLIN};
    std::array<char, 4096> piece{};
    const ssize_t size = ::poll(&ready, 1, 0) > 0 ? ::read(output_, piece.data(), piece.size()) : 0;
    if (size > 0) text.append(piece.data(), size);
    return size > 0;
  }

 private:
  pid_t id_ = 0;
  int output_ = -1;
  int status_ = 0;
  bool has_ended_ = false;
};

}  // namespace

Credentials credentials_from_process(const std::string& command, const std::string& origin) {
  const Clock::time_point start = Clock::now();
  Child child(command, origin);
  std::string output;
  // The end of its output is no sign: it may leave an agent running that holds the pipe.
  while (output.size() <= kLongestOutputBytes) {
    const bool had_ended = child.has_ended();
    if (child.read_into(output)) continue;
    if (had_ended) break;
    if (since(start) > kLongestRun) {
      throw Unavailable(
          Error(Code::kIo, "{} did not finish in {}", origin, format_duration(kLongestRun)));
    }
    sleep_interruptibly(std::chrono::milliseconds(kPollMs));
  }
  if (child.exit_status() != 0) {
    throw Unavailable(Error(Code::kIo, "{} ended with the status {}", origin, child.exit_status()));
  }
  return credentials_from_json(output, origin);
}

}  // namespace headrace::s3
