#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "cli/cluster_commands.h"
#include "cli/signals.h"
#include "cluster/follower.h"
#include "open/opener.h"

namespace headrace {
namespace {

// With all that it has started.
void end_hook(pid_t child) {
  ::kill(-child, SIGTERM);
  for (const auto start = Clock::now(); since(start) < std::chrono::seconds(2);) {
    if (::waitpid(child, nullptr, WNOHANG) != 0) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  ::kill(-child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

// The release's names reach it as variables, never as part of the command.
void run_hook(std::string command, std::vector<std::string> variables) {
  std::vector<char*> environment;
  environment.reserve(variables.size());
  for (std::string& variable : variables) environment.push_back(variable.data());
  for (char** inherited = environ; *inherited != nullptr; ++inherited)
    environment.push_back(*inherited);
  // The shell takes the last of two with one name.
  std::ranges::rotate(environment, environment.begin() + std::ssize(variables));
  environment.push_back(nullptr);
  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> words{shell.data(), flag.data(), command.data(), nullptr};
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t child = 0;
  const int failure =
      ::posix_spawn(&child, shell.c_str(), &actions, &attributes, words.data(), environment.data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) throw system_error(failure, "run", "the hook");
  int status = 0;
  try {
    while (::waitpid(child, &status, WNOHANG) == 0)
      sleep_interruptibly(std::chrono::milliseconds(5));
  } catch (const std::exception&) {
    end_hook(child);
    throw;
  }
  if (WIFSIGNALED(status))
    throw Error(Code::kIo, "the hook was ended by signal {}", WTERMSIG(status));
  if (WEXITSTATUS(status) != 0)
    throw Error(Code::kIo, "the hook exited with {}", WEXITSTATUS(status));
}

}  // namespace

int run_follow(const Context& context, const ClusterArguments& arguments) {
  const Json given = as_request(arguments, {"keep"});
  if (given.contains("keep") && !given["keep"].is_number_integer())
    throw Error(Code::kUsage, "--keep must be a whole number");
  const cluster::FollowOptions options{.channel = arguments.first,
                                       .into = given["into"],
                                       .name = given.value("name", ""),
                                       .spare = given.value("keep", size_t{1}),
                                       .once = arguments.flags.contains("once")};
  const auto client = connect(context);
  ProgressBar notes("", context.quiet);
  const cluster::FollowEvents events{
      .switched =
          [&](uint64_t release, const std::string& path) {
            if (given.contains("hook")) {
              run_hook(given["hook"], {"HEADRACE_CHANNEL=" + options.channel,
                                       fmt::format("HEADRACE_RELEASE={}", release),
                                       "HEADRACE_RELEASE_PATH=" + path});
            }
            notes.note(fmt::format("Switched to release {}.", release));
            if (context.json)
              fmt::print(
                  "{}\n",
                  dump_json({{"channel", options.channel}, {"release", release}, {"path", path}}));
            static_cast<void>(std::fflush(stdout));
          },
      .note = [&notes](const std::string& text) { notes.note(printable(text)); }};
  return run_stoppable([&] {
    follow(client, make_opener(), options, events);
    return 0;
  });
}

}  // namespace headrace
