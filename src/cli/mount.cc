#include <fcntl.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "db/database.h"
#include "open/opener.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

fuse::Settings settings_of(const Context& context, const ClusterArguments& arguments,
                           const CacheSettings& cache) {
  std::string name = arguments.first;
  if (constexpr std::string_view kScheme = "headrace://"; lower_case(name).starts_with(kScheme))
    name.erase(0, kScheme.size());
  const size_t slash = std::min(name.find('/'), name.size());
  fuse::Settings settings{
      .catalog = db::catalog_or_default(context.catalog),
      .volume = name.substr(0, slash),
      .path = name.substr(slash),
      .folder = fs::absolute(arguments.second),
      .is_read_only = arguments.flags.contains("read-only"),
      .allows_others = arguments.flags.contains("allow-other") ||
                       (::geteuid() == 0 && !arguments.flags.contains("private")),
      .collects_garbage = !arguments.flags.contains("no-gc"),
      .cache = resolve(cache),
      .cluster = context.cluster};
  // The mount outlives its working folder.
  if (!has_scheme(settings.catalog)) settings.catalog = fs::absolute(settings.catalog);
  settings.cache.dir = fs::absolute(settings.cache.dir);
  settings.opener = make_opener_with(settings.catalog);
  if (const auto ttl = arguments.values.find("metadata_ttl"); ttl != arguments.values.end())
    settings.metadata_ttl = parse_duration("--metadata-ttl", ttl->second);
  if (const auto lease = arguments.values.find("lease"); lease != arguments.values.end())
    settings.lease = parse_duration("--lease", lease->second);
  if (const auto dir = arguments.values.find("write_cache"); dir != arguments.values.end())
    settings.write_cache_dir =
        has_scheme(dir->second) ? dir->second : fs::absolute(dir->second).native();
  if (const auto size = arguments.values.find("write_cache_size"); size != arguments.values.end())
    settings.write_cache_bytes = parse_size(size->second);
  if (const auto size = arguments.values.find("passthrough"); size != arguments.values.end())
    settings.passthrough_bytes = parse_size(size->second);
  if (settings.passthrough_bytes > 0 && !settings.is_read_only) {
    throw Error(Code::kUsage, "--passthrough needs --read-only")
        .with_hint("mount the volume a second time to write to it");
  }
  if (settings.lease < std::chrono::seconds(1))
    throw Error(Code::kUsage, "--lease must be 1s or more");
  return settings;
}

int open_log(const ClusterArguments& arguments, const std::string& volume) {
  fs::path path = "/dev/null";
  if (const auto given = arguments.values.find("log"); given != arguments.values.end()) {
    path = given->second;
  } else if (const auto home = environment("HOME"); home || environment("XDG_STATE_HOME")) {
    path = fs::path(environment("XDG_STATE_HOME").value_or(home.value_or("") + "/.local/state")) /
           "headrace" / fmt::format("mount-{}.log", volume);
    std::error_code left_to_open;
    fs::create_directories(path.parent_path(), left_to_open);
  }
  const int log = ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (log < 0)
    throw system_error(errno, "open", path.native()).with_hint("choose another with --log");
  return log;
}

// Lets go of all that the caller may be waiting on.
void detach(int log) {
  const int nothing = ::open("/dev/null", O_RDWR | O_CLOEXEC);
  if (nothing >= 0) {
    ::dup2(nothing, STDIN_FILENO);
    ::dup2(nothing, STDOUT_FILENO);
    ::close(nothing);
  }
  ::dup2(log, STDERR_FILENO);
  if (::chdir("/") != 0) warn("cannot leave the working folder");
}

// The child says why if it fails, since it still has this process's stderr.
int await_ready(pid_t child, int pipe) {
  char ready = 0;
  while (::read(pipe, &ready, 1) < 0 && errno == EINTR) {
  }
  if (ready != 0) return 0;
  int status = 0;
  ::waitpid(child, &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) != 0) return WEXITSTATUS(status);
  throw Error(Code::kIo, "the mount ended before it was ready");
}

}  // namespace

int run_mount(const Context& context, const ClusterArguments& arguments,
              const CacheSettings& cache) {
  if (context.serve_mount == nullptr)
    throw Error(Code::kUnsupported, "only the `headrace` program can mount");
  const fuse::Settings settings = settings_of(context, arguments, cache);
  // Or else each of many threads keeps what it once needed.
  ::mallopt(M_ARENA_MAX, 4);
  // Or else the heap shrinks and grows again with every request.
  ::mallopt(M_TRIM_THRESHOLD, 16 * kMiB);
  ::mallopt(M_MMAP_THRESHOLD, 512 * kKiB);
  const auto announce = [&] {
    if (context.json) {
      // On one line, since with --foreground no end of the output follows.
      const Json said{
          {"volume", settings.volume}, {"folder", settings.folder}, {"pid", ::getpid()}};
      fmt::print("{}\n", dump_json(said));
    } else {
      ProgressBar("", context.quiet)
          .note(fmt::format("Mounted {} on {}.", printable(arguments.first),
                            printable(settings.folder)));
    }
    static_cast<void>(std::fflush(stdout));
  };
  if (arguments.flags.contains("foreground")) {
    const int log = arguments.values.contains("log") ? open_log(arguments, settings.volume) : -1;
    context.serve_mount(settings, [&] {
      announce();
      if (log >= 0) ::dup2(log, STDERR_FILENO);
    });
    return 0;
  }
  // No thread has started, and no database is open.
  std::array<int, 2> pipe{};
  if (::pipe2(pipe.data(), O_CLOEXEC) != 0) throw system_error(errno, "start", "the mount");
  const pid_t child = ::fork();
  if (child < 0) throw system_error(errno, "start", "the mount");
  ::close(pipe[child == 0 ? 0 : 1]);
  if (child > 0) return await_ready(child, pipe[0]);
  ::setsid();
  // What the caller has open, such as a lock, must not live as long as the mount.
  const auto ready = static_cast<unsigned>(pipe[1]);
  if (ready > STDERR_FILENO + 1) ::close_range(STDERR_FILENO + 1, ready - 1, 0);
  ::close_range(ready + 1, ~0U, 0);
  const int log = open_log(arguments, settings.volume);
  context.serve_mount(settings, [&] {
    announce();
    detach(log);
    if (::write(pipe[1], "y", 1) != 1) warn("the command that started this mount has gone");
    ::close(pipe[1]);
  });
  return 0;
}

}  // namespace headrace
