#include "copy/remove.h"

#include <algorithm>
#include <map>

#include "base/settings.h"
#include "base/workers.h"
#include "copy/crew.h"
#include "copy/outage.h"

namespace headrace {
namespace {

constexpr unsigned kThreads = 16;

// S3 takes a thousand keys in a request. Elsewhere a batch is a loop.
size_t batch_size(const Place& place) { return place.key.starts_with("s3://") ? 1000 : 1; }

class Removal {
 public:
  Removal(const RemoveOptions& options, const RemoveEvents& events)
      : options_(options), events_(events) {}

  void remove(const Selection& selection) {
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
    } else {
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
    if (!top.is_remote() &&
        look_at(info.key, Links::kKeep).device != look_at(top.key, Links::kKeep).device) {
      fail(info.key, Error(Code::kInvalid, "{}: is another file system, and is kept", info.key));
      return false;
    }
    add_folder(info.key);
    return true;
  }

  void add_folder(const std::string& key) { folders_[std::ranges::count(key, '/')].push_back(key); }

  void add_file(const ObjectInfo& file, const Submit& submit) {
    // A manifest goes before the shards that follow it, so that half a dataset is no dataset.
    if (options_.dry_run || is_manifest(file.key)) {
      remove_files({file});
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
    std::vector<std::string> keys(files.size());
    std::ranges::transform(files, keys.begin(), &ObjectInfo::key);
    if (!attempt(keys.front(), [&] { root_.store->remove_many(keys); })) return;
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
  std::vector<Selection> selections(places.size());
  parallel_for(places.size(), kThreads, [&](size_t i) {
    Selection& selection = selections[i];
    selection = select(places[i], opener, Links::kKeep);
    for (const Entry& entry : selection.entries) {
      if (entry.info.is_folder) refuse_precious("", {selection.place.store, entry.info.key});
    }
  });
  // Files that are named one by one, as a shell's pattern names them, share batches.
  std::vector<Selection> joined;
  for (Selection& selection : selections) {
    if (joined.empty() || joined.back().place.store != selection.place.store ||
        joined.back().entries.empty() || selection.entries.empty()) {
      joined.push_back(std::move(selection));
    } else {
      std::ranges::move(selection.entries, std::back_inserter(joined.back().entries));
    }
  }
  Removal removal(options, events);
  for (Selection& selection : joined) {
    if (options.recursive) drop_nested(selection);
    removal.remove(selection);
  }
  return removal.summary();
}

}  // namespace headrace
