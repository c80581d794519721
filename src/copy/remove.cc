#include "copy/remove.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/settings.h"
#include "base/workers.h"
#include "copy/crew.h"
#include "copy/leftovers.h"
#include "copy/outage.h"
#include "store/links.h"

namespace headrace {
namespace {

constexpr unsigned kThreads = 16;

// S3 takes a thousand keys in a request, and a volume in a commit. Elsewhere a batch is a loop.
size_t batch_size(const Place& place) {
  return place.key.starts_with("s3://") || is_in_volume(place.key) ? 1000 : 1;
}

bool is_mounted_in(const Place& top, const std::string& folder) {
  return !top.is_remote() &&
         look_at(folder, Links::kKeep).device != look_at(top.key, Links::kKeep).device;
}

class Removal {
 public:
  Removal(const RemoveOptions& options, const RemoveEvents& events)
      : options_(options), events_(events) {}

  // Before any other file, so that half a dataset is no dataset.
  void remove_manifests(const FileSelection& selection) {
    root_ = selection.is_pattern ? selection.base : selection.place;
    for (const Entry& entry : selection.entries) {
      const Place top{root_.store, entry.info.key};
      const auto visit = [&](const Entry& found) {
        if (found.info.is_folder) return !is_mounted_in(top, found.info.key);
        if (is_manifest(found.info.key)) remove_manifest(found.info);
        return false;
      };
      // What cannot be read is reported by the walk that follows.
      if (visit(entry) && options_.recursive) {
        walk_tree(top, Links::kKeep, {visit, [](const std::string&, const Error&) {}});
      }
    }
  }

  void remove(const FileSelection& selection) {
    if (selection.entries.empty()) {
      if (!options_.missing_ok) fail(selection.place.key, nothing_at(selection));
      // Uploads that never finished are in no listing.
      if (options_.recursive && selection.place.is_remote() && !selection.is_pattern) {
        clear_uploads(selection.place);
      }
      return;
    }
    root_ = selection.is_pattern ? selection.base : selection.place;
    run_crew(kThreads, kThreads,
             [&](const Submit& submit) {
               for (const Entry& entry : selection.entries) add(entry, submit);
               flush(submit);
             },
             {});
    for (const auto& level : std::exchange(folders_, {})) {
      parallel_for(level.second.size(), kThreads,
                   [&](size_t i) { remove_folder(level.second[i]); });
    }
  }

  void fail(const std::string& key, const Error& problem) {
    const std::lock_guard lock(mutex_);
    ++summary_.failed;
    kept_.push_back(key);
    if (events_.failed) events_.failed(problem);
  }

  RemoveSummary summary() const { return summary_; }

 private:
  void add(const Entry& entry, const Submit& submit) {
    const Place place{root_.store, entry.info.key};
    if (!entry.info.is_folder) {
      add_file(entry.info, submit);
    } else if (!options_.recursive) {
      fail(place.key, Error(Code::kInvalid, "{}: is a folder", place.key)
                          .with_hint("-r removes it, and all that it holds"));
    } else if (!is_spared(place.key + "/")) {
      clear_uploads(place);
      add_folder(place.key);
      walk_tree(place, Links::kKeep,
                {[&](const Entry& below) { return add_below(place, below.info, submit); },
                 [&](const std::string& key, const Error& problem) { fail(key, problem); }});
    }
  }

  bool add_below(const Place& top, const ObjectInfo& info, const Submit& submit) {
    if (!info.is_folder) {
      add_file(info, submit);
      return false;
    }
    if (is_spared(info.key + "/")) return false;
    if (is_mounted_in(top, info.key)) {
      fail(info.key, Error(Code::kInvalid, "{}: is another file system, and is kept", info.key));
      return false;
    }
    add_folder(info.key);
    return true;
  }

  void add_folder(const std::string& key) { folders_[std::ranges::count(key, '/')].push_back(key); }

  void remove_manifest(const ObjectInfo& manifest) {
    if (manifests_.insert(manifest.key).second && !remove_file(manifest)) {
      spared_.emplace(manifest.key.substr(0, manifest.key.rfind('/')), false);
    }
  }

  // Whether `key` is below a manifest that could not be removed. Each such folder is reported once.
  bool is_spared(std::string_view key) {
    for (size_t end = key.find('/'); end != std::string::npos; end = key.find('/', end + 1)) {
      const auto found = spared_.find(key.substr(0, end));
      if (found == spared_.end()) continue;
      if (!std::exchange(found->second, true)) {
        fail(found->first,
             Error(Code::kIo, "{}: its files are kept, since its manifest could not be removed",
                   found->first));
      }
      return true;
    }
    return false;
  }

  void add_file(const ObjectInfo& file, const Submit& submit) {
    if (is_manifest(file.key)) {
      remove_manifest(file);
      return;
    }
    if (is_spared(file.key)) return;
    if (options_.dry_run) {
      remove_file(file);
      return;
    }
    batch_.push_back(file);
    if (batch_.size() == batch_size(root_)) flush(submit);
  }

  void flush(const Submit& submit) {
    if (batch_.empty()) return;
    submit([this, files = std::exchange(batch_, {})] { remove_files(files); });
  }

  void remove_files(const std::vector<ObjectInfo>& files) {
    if (files.size() > 1 && remove_together(files)) return;
    // A batch that fails does not say which of its keys are gone.
    for (const ObjectInfo& file : files) remove_file(file);
  }

  bool remove_together(const std::vector<ObjectInfo>& files) {
    std::vector<std::string> keys(files.size());
    std::ranges::transform(files, keys.begin(), &ObjectInfo::key);
    try {
      root_.store->remove_many(keys);
    } catch (const Error& problem) {
      outage_.rethrow_if_general(problem, root_, root_);
      return false;
    }
    outage_.note_success();
    note_removed(files);
    return true;
  }

  bool remove_file(const ObjectInfo& file) {
    if (!attempt(file.key, [&] { root_.store->remove_many({&file.key, 1}); })) return false;
    note_removed({&file, 1});
    return true;
  }

  void note_removed(std::span<const ObjectInfo> files) {
    const std::lock_guard lock(mutex_);
    for (const ObjectInfo& file : files) {
      ++summary_.files;
      summary_.bytes += file.size;
      if (events_.removed) events_.removed(file);
    }
  }

  void remove_folder(const std::string& key) {
    std::unique_lock lock(mutex_);
    if (std::ranges::any_of(kept_, [&](const auto& kept) { return is_at_or_below(kept, key); })) {
      return;
    }
    lock.unlock();
    // On S3 the folder is a marker, and an object of the same name is another thing.
    const std::string marker = key + "/";
    attempt(key, [&] {
      key.starts_with("s3://") ? root_.store->remove_many({&marker, 1}) : root_.store->remove(key);
    });
  }

  void clear_uploads(const Place& place) const {
    if (!options_.dry_run) clear_leftovers(place, Duration::zero());
  }

  bool attempt(const std::string& key, const std::function<void()>& action) {
    try {
      if (!options_.dry_run) action();
      outage_.note_success();
      return true;
    } catch (const Error& problem) {
      outage_.rethrow_if_general(problem, root_, root_);
      fail(key, problem);
      return false;
    }
  }

  const RemoveOptions& options_;
  const RemoveEvents& events_;
  Outage outage_;
  Place root_;
  std::vector<ObjectInfo> batch_;
  std::set<std::string> manifests_;                  // Those that have been tried.
  std::map<std::string, bool, std::less<>> spared_;  // With whether it has been reported.
  std::map<int64_t, std::vector<std::string>, std::greater<>> folders_;  // The deepest first.

  std::mutex mutex_;
  RemoveSummary summary_;
  std::vector<std::string> kept_;
};

}  // namespace

void refuse_precious(const std::string& typed, const Place& place) {
  const auto is_root = [](const Place& at) { return at.parent().key == at.key; };
  if (is_root(place) && place.is_remote()) {
    throw Error(Code::kUsage, "{}: is the root, which is never removed", place.key)
        .with_hint(fmt::format("to empty it, give the pattern '{}/*'", place.key));
  }
  if (is_root(place) ||
      (place.key.starts_with("/*") && place.key.find_first_not_of("/*") == std::string::npos)) {
    throw Error(Code::kUsage, "{}: is the root, which is never removed", place.key);
  }
  std::string_view last = std::string_view(typed).substr(0, typed.rfind("?user="));
  last = last.substr(0, last.find_last_not_of('/') + 1);
  last.remove_prefix(last.rfind('/') + 1);
  if (last == "." || last == "..") {
    throw Error(Code::kUsage, "{}: '.' and '..' are never removed", typed)
        .with_hint("give the folder's name");
  }
  const auto home = environment("HOME");
  if (place.is_remote() || !home || !home->starts_with('/')) return;
  const Place itself = Place{place.store, identity_of(place.parent())} / place.name();
  if (is_at_or_below(identity_of({place.store, *home}), itself.key)) {
    throw Error(Code::kUsage, "{}: is or holds the home folder, which is never removed", place.key);
  }
}

RemoveSummary remove_places(const std::vector<std::string>& places, const Opener& opener,
                            const RemoveOptions& options, const RemoveEvents& events) {
  for (const std::string& typed : places) refuse_precious(typed, opener(typed));
  std::vector<FileSelection> selections(places.size());
  parallel_for(places.size(), kThreads, [&](size_t i) {
    FileSelection& selection = selections[i];
    selection = select(places[i], opener, Links::kKeep);
    for (const Entry& entry : selection.entries) {
      if (entry.info.is_folder) refuse_precious("", {selection.place.store, entry.info.key});
    }
  });
  // Files that are named one by one, as a shell's pattern names them, share batches.
  std::vector<FileSelection> joined;
  for (FileSelection& selection : selections) {
    if (joined.empty() || joined.back().place.store != selection.place.store ||
        joined.back().entries.empty() || selection.entries.empty()) {
      joined.push_back(std::move(selection));
    } else {
      std::ranges::move(selection.entries, std::back_inserter(joined.back().entries));
    }
  }
  Removal removal(options, events);
  for (FileSelection& selection : joined) {
    if (options.recursive) drop_nested(selection);
    removal.remove_manifests(selection);
  }
  for (const FileSelection& selection : joined) removal.remove(selection);
  return removal.summary();
}

}  // namespace headrace
