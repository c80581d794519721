// The session with the kernel, from mounting to unmounting.
#include "frontend/fuse/mount.h"

#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "base/settings.h"
#include "base/text.h"
#include "frontend/fuse/file_system.h"
#include "frontend/fuse/mount_table.h"
#include "volume/pools/write_cache.h"
#include "volume/upkeep.h"

namespace headrace::fuse {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kMostThreads = 256;
constexpr unsigned kMostIdleThreads = 16;
constexpr unsigned kLargestRequestBytes = kMiB;

void agree(void* system, fuse_conn_info* connection) {
  static_cast<FileSystem*>(system)->drops_bypassed_pages = connection->proto_minor >= 39;
  // The kernel then truncates, and clears the set-id bits, with the checks that go with those.
  connection->want &= ~(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_HANDLE_KILLPRIV);
  connection->max_write = kLargestRequestBytes;
  connection->max_background = 64;
  connection->congestion_threshold = 48;
}

bool is_within(const std::string& path, const fs::path& folder) {
  std::error_code failure;
  return !has_scheme(path) &&
         (fs::weakly_canonical(path, failure) / "").native().starts_with((folder / "").native());
}

// Returns its real path. libfuse would look at any other through the mount, before that answers.
std::string prepare_folder(const FileSystem& system) {
  const Settings& settings = system.settings;
  if (find_mount(settings.folder)) {
    throw Error(Code::kExists, "{}: a volume is mounted there already", printable(settings.folder))
        .with_hint("unmount it with `headrace umount`, also if its process has died");
  }
  std::error_code failure;
  fs::create_directories(settings.folder, failure);
  const fs::path folder = failure ? fs::path() : fs::canonical(settings.folder, failure);
  if (failure) throw system_error(failure.value(), "mount on it", settings.folder);
  std::vector<std::string> needed = {settings.catalog, settings.cache.dir,
                                     settings.write_cache_dir};
  const auto layout = system.volume.pool()->members().layout();
  for (const volume::MemberSpec* member : layout->members()) needed.push_back(member->place);
  for (const std::string& own : needed) {
    if (is_within(own, folder)) {
      throw Error(Code::kUsage, "{}: cannot mount on it: it would hide {}, which the mount needs",
                  printable(settings.folder), printable(own));
    }
  }
  return folder;
}

using Session = std::unique_ptr<fuse_session, decltype(&fuse_session_destroy)>;

Session start_session(FileSystem& system) {
  fuse_lowlevel_ops operations{.init = agree};
  add_name_operations(operations);
  add_attribute_operations(operations);
  add_directory_operations(operations);
  add_file_operations(operations);
  add_lock_operations(operations);
  const Settings& settings = system.settings;
  std::string program = "headrace";
  std::string options =
      fmt::format("-odefault_permissions,noatime,subtype=headrace,fsname=headrace://{}{}{}",
                  system.volume.name(), settings.is_read_only ? ",ro" : "",
                  settings.allows_others ? ",allow_other" : "");
  std::array words = {program.data(), options.data()};
  fuse_args arguments{static_cast<int>(words.size()), words.data(), 0};
  Session session(fuse_session_new(&arguments, &operations, sizeof operations, &system),
                  fuse_session_destroy);
  fuse_opt_free_args(&arguments);
  if (!session || fuse_set_signal_handlers(session.get()) != 0 ||
      fuse_session_mount(session.get(), settings.folder.c_str()) != 0) {
    throw Error(Code::kIo, "{}: cannot mount on it", printable(settings.folder))
        .with_hint(
            "it takes /dev/fuse, and root or the package fuse3; --allow-other also takes "
            "user_allow_other in /etc/fuse.conf");
  }
  return session;
}

// The kernel reads 128 KiB at a time unless this is raised, which only root may do.
void widen_read_ahead(const std::string& folder) {
  if (const auto mounted = find_mount(folder))
    std::ofstream(fmt::format("/sys/class/bdi/{}/read_ahead_kb", mounted->device))
        << kLargestRequestBytes / kKiB;
}

}  // namespace

void serve(const Settings& settings, const std::function<void()>& ready) {
  set_own_zone(settings.cluster.zone);
  FileSystem system(settings);
  if (!settings.is_read_only) {
    system.volume.pool()->require_ownership();
    system.volume.enrolment().session();
  }
  system.settings.folder = prepare_folder(system);
  std::optional<volume::WriteCache> write_cache;
  if (!settings.write_cache_dir.empty()) {
    write_cache.emplace(system.volume, volume::WriteCacheOptions{settings.write_cache_dir,
                                                                 settings.write_cache_bytes});
  }
  const Session session = start_session(system);
  system.session = session.get();
  system.lock_waits.emplace();
  if (settings.passthrough_bytes > 0) {
    try {
      system.passthrough = Passthrough::start(system.volume, session.get(), settings.cache.dir,
                                              settings.passthrough_bytes);
    } catch (...) {
      fuse_session_unmount(session.get());
      throw;
    }
  }
  std::optional<volume::Upkeep> upkeep;
  if (settings.collects_garbage && !settings.is_read_only) upkeep.emplace(system.volume);
  std::jthread announcer([&] {
    struct stat status = {};
    if (::stat(settings.folder.c_str(), &status) != 0) {
      warn(system_error(errno, "look at", settings.folder).what());
    }
    widen_read_ahead(settings.folder);
    ready();
  });
  const std::unique_ptr<fuse_loop_config, decltype(&fuse_loop_cfg_destroy)> threads(
      fuse_loop_cfg_create(), fuse_loop_cfg_destroy);
  fuse_loop_cfg_set_max_threads(threads.get(), kMostThreads);
  fuse_loop_cfg_set_idle_threads(threads.get(), kMostIdleThreads);
  const int status = fuse_session_loop_mt(session.get(), threads.get());
  upkeep.reset();
  system.passthrough.reset();
  const bool has_all = system.volume.files().commit_older(Duration());
  // It fails the requests that are left, which the announcer may be waiting for.
  fuse_session_unmount(session.get());
  announcer.join();
  system.lock_waits.reset();
  fuse_remove_signal_handlers(session.get());
  // The kernel says so if the unmounting comes just as a thread takes a request, such as a release.
  if (status < 0 && status != -ECONNABORTED) throw system_error(-status, "serve", settings.folder);
  if (!has_all)
    throw Error(Code::kIo, "{}: the last writes to open files were lost",
                printable(settings.folder));
  if (write_cache) write_cache->finish();
}

}  // namespace headrace::fuse
