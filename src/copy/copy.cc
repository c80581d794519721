#include "copy/copy.h"

#include "base/workers.h"
#include "copy/crew.h"
#include "copy/existing_files.h"
#include "copy/file_copier.h"
#include "copy/leftovers.h"
#include "copy/manifests.h"
#include "copy/outage.h"
#include "store/links.h"

namespace headrace {
namespace {

constexpr uint64_t kMostJobs = 256;
constexpr size_t kBacklogFiles = 10'000;

class Copy {
 public:
  Copy(Routes routes, const CopyOptions& options, const CopyEvents& events)
      : routes_(std::move(routes)),
        options_(options),
        events_(events),
        copier_(options.bytes_per_second, options.cache_folder, options.dry_run),
        existing_(routes_),
        manifests_(routes_),
        leftovers_(routes_.root) {}

  CopySummary run() {
    for (const auto& [key, problem] : routes_.failures) fail(key, problem);
    if (!options_.dry_run) leftovers_.survey();
    const auto jobs = static_cast<unsigned>(options_.jobs);
    const auto report = [this] {
      const std::lock_guard lock(mutex_);
      if (events_.progress) events_.progress(done_bytes_, total_bytes_);
    };
    run_crew(
        jobs, kBacklogFiles,
        [this](const Submit& submit) {
          for (const Route& top : routes_.routes) add_top(top, submit);
        },
        report);
    for (const std::vector<Route>& group : manifests_.release()) {
      parallel_for(group.size(), jobs, [&](size_t i) { copy_manifest(group[i]); }, report);
    }
    report();
    return summary_;
  }

 private:
  void add_top(const Route& top, const Submit& submit) {
    if (!add(top, top, submit)) return;
    const auto destination_of = [&](const std::string& key) {
      return key == top.source.key ? top.destination
                                   : joined(top.destination, name_below(top.source, key));
    };
    // After `cp -r a/b a`, a/b/b/x would land on a/b/x, which is a source.
    const std::string from = identity_of(top.source);
    const std::string to = identity_of(top.destination);
    const auto visit = [&](const Entry& entry) {
      const Route route{{top.source.store, entry.info.key}, entry, destination_of(entry.info.key)};
      const Place landing = joined({nullptr, to}, name_below(top.source, entry.info.key));
      if (routes_.is_in_a_source(landing.key) || leads_into(route, from, to)) {
        fail(
            route.destination.key,
            Error(Code::kInvalid, "{}: is not copied: the source and the destination overlap there",
                  entry.info.key));
        return false;
      }
      return add(top, route, submit);
    };
    attempt(top, top, [&] {
      walk_tree(top.source, Links::kFollow,
                {visit, [&](const std::string& key, const Error& problem) {
                   fail(destination_of(key).key, problem);
                 }});
    });
  }

  // Whether a link has led the walk to what it writes, which it would never get to the end of.
  static bool leads_into(const Route& route, const std::string& from, const std::string& to) {
    if (!route.entry.info.is_folder) return false;
    if (route.source.is_remote() && !is_link(route.entry.info)) return false;
    const std::string real = identity_of(route.source);
    return is_at_or_below(real, to) && !is_at_or_below(real, from);
  }

  // True for a folder that is to be entered.
  bool add(const Route& top, Route route, const Submit& submit) {
    if (route.entry.kind == FileKind::kFolder) {
      return attempt(top, route, [&] { make_folder(route.destination); });
    }
    if (route.entry.kind == FileKind::kLink) {
      fail(route.destination.key,
           Error(Code::kNotFound, "{}: is a link that cannot be followed", route.source.key));
    } else if (route.entry.kind == FileKind::kSpecial) {
      pass_over(route, route.source.key == top.source.key);
    } else {
      total_bytes_ += route.entry.info.size;
      existing_.note_source();
      if (is_manifest(route.destination.key)) {
        manifests_.hold(std::move(route));
      } else {
        submit([this, &top, file = std::move(route)] { copy_file(top, file, true); });
      }
    }
    return false;
  }

  void pass_over(const Route& route, bool was_named) {
    const Error problem(Code::kInvalid, "{}: is not a regular file, and is not copied",
                        route.source.key);
    if (was_named) {
      fail(route.destination.key, problem);
      return;
    }
    const std::lock_guard lock(mutex_);
    ++summary_.ignored;
    if (events_.note) events_.note(problem.what());
  }

  // Only a local folder, or a volume's, is made by itself.
  void make_folder(const Place& folder) const {
    if (folder.is_remote() && !is_in_volume(folder.key)) return;
    check_inside(routes_.root, joined(folder, "file"));
    if (!options_.dry_run) folder.store->make_folder(folder.key);
  }

  void copy_manifest(const Route& manifest) {
    if (manifests_.is_blocked(manifest.destination)) {
      fail(manifest.destination.key,
           Error(Code::kIo, "{}: is not copied, since part of its folder failed",
                 manifest.source.key));
    } else {
      copy_file(manifest, manifest, false);
    }
  }

  void copy_file(const Route& top, const Route& file, bool guards_manifests) {
    uint64_t moved = 0;
    attempt(top, file, [&] {
      const FileVersion source(file.source.store, file.entry.info);
      const std::optional<ObjectInfo> existing = existing_.at(file.destination);
      if (existing && is_same(source, {file.destination.store, *existing})) {
        const std::lock_guard lock(mutex_);
        ++summary_.skipped;
        return;
      }
      FileCopier::Hooks hooks{.moved = [&](uint64_t bytes) {
        moved += bytes;
        done_bytes_ += bytes;
      }};
      if (existing && guards_manifests) {
        hooks.before_commit = [&] { manifests_.before_replacing(top, file.destination); };
      }
      if (!options_.dry_run) {
        leftovers_.before_writing(file.destination);
        copier_.copy(source, file.destination, hooks);
      }
      outage_.note_success();
      const std::lock_guard lock(mutex_);
      ++summary_.copied;
      summary_.bytes += source.info.size;
      if (events_.copied) events_.copied(file.source, file.destination);
    });
    // What was not moved leaves the total, so that the rate shown is a true one.
    total_bytes_ += moved - file.entry.info.size;
  }

  bool is_same(const FileVersion& source, const FileVersion& existing) {
    try {
      return copier_.are_equal(source, existing);
    } catch (const Error& problem) {
      // If it was the source that changed, copying will say so.
      if (problem.code() != Code::kChanged && problem.code() != Code::kNotFound) throw;
      return false;
    }
  }

  bool attempt(const Route& top, const Route& route, const std::function<void()>& action) {
    try {
      action();
      return true;
    } catch (const Error& problem) {
      outage_.rethrow_if_general(problem, top.source, routes_.root);
      fail(route.destination.key, problem);
      return false;
    }
  }

  void fail(const std::string& destination, const Error& problem) {
    manifests_.note_failure(destination);
    const std::lock_guard lock(mutex_);
    ++summary_.failed;
    if (events_.failed) events_.failed(problem);
  }

  Routes routes_;
  const CopyOptions& options_;
  const CopyEvents& events_;
  FileCopier copier_;
  ExistingFiles existing_;
  Manifests manifests_;
  Leftovers leftovers_;
  Outage outage_;
  std::atomic<uint64_t> done_bytes_{0};
  std::atomic<uint64_t> total_bytes_{0};

  std::mutex mutex_;
  CopySummary summary_;
};

}  // namespace

CopySummary copy_places(const std::vector<std::string>& sources, const std::string& destination,
                        const Opener& opener, const CopyOptions& options,
                        const CopyEvents& events) {
  if (options.jobs == 0 || options.jobs > kMostJobs) {
    throw Error(Code::kUsage, "the files at once must be from 1 to {}", kMostJobs);
  }
  return Copy(find_routes(sources, destination, opener, options.recursive), options, events).run();
}

}  // namespace headrace
