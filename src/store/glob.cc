#include "store/glob.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/workers.h"
#include "store/links.h"

namespace headrace {
namespace {

constexpr int kDeepestFolder = 128;
constexpr unsigned kListingsAtOnce = 16;

using Entries = std::vector<ObjectInfo>;

std::string name_of(const ObjectInfo& entry) { return entry.key.substr(entry.key.rfind('/') + 1); }

// False for a file that `pattern` cannot give, since its last part matches neither the file's name
// nor, if folders are opened, a folder's on its `path`.
bool may_give(std::string_view pattern, bool opens_folders, std::string_view path) {
  const std::string last(pattern.substr(pattern.rfind('/') + 1));
  if (last.empty()) return true;
  while (true) {
    const size_t slash = path.rfind('/');
    const std::string name(path.substr(slash + 1));
    if (name == last || ::fnmatch(last.c_str(), name.c_str(), 0) == 0) return true;
    if (!opens_folders || slash == std::string_view::npos) return false;
    path = path.substr(0, slash);
  }
}

// The folders below `root`, and the files that `pattern` may give, from one walk, which S3 answers
// a thousand keys at a time.
class Tree {
 public:
  Tree(const Store& store, const std::string& root, std::string_view pattern, bool opens_folders)
      : root_(root) {
    store.walk(root, [&](ObjectInfo entry) {
      if (!entry.is_folder && !may_give(pattern, opens_folders, entry.key)) {
        entry = {.key = entry.key.substr(0, entry.key.rfind('/')), .is_folder = true};
      }
      while (entry.key.size() > root.size()) {
        std::string parent = entry.key.substr(0, entry.key.rfind('/'));
        if (!folders_[parent].try_emplace({entry.key, entry.is_folder}, entry).second) return;
        entry = {.key = std::move(parent), .is_folder = true};
      }
    });
  }

  // The walk has not gone through links.
  bool lacks(const ObjectInfo& folder) const { return is_link(folder) && folder.key != root_; }

  Entries list(const std::string& folder) const {
    Entries entries;
    if (const auto found = folders_.find(folder); found != folders_.end()) {
      for (const auto& [order, entry] : found->second) entries.push_back(entry);
    }
    return entries;
  }

 private:
  std::string root_;
  std::map<std::string, std::map<std::pair<std::string, bool>, ObjectInfo>> folders_;
};

// NOLINTBEGIN(misc-no-recursion): bounded by kDeepestFolder.
struct Finder {
  // `pattern` is relative to `at`; if it is empty, `at` is a match.
  void search(const ObjectInfo& at, std::string_view pattern, int depth, Entries& found) const {
    if (pattern.empty() && !(at.is_folder && opens_folders)) found.push_back(at);
    if (!at.is_folder || (pattern.empty() && !opens_folders)) return;
    if (depth > 0 && is_kept_link(at)) return;
    if (depth > kDeepestFolder) {
      throw Error(Code::kInvalid, "{}: is more than {} folders deep", at.key, kDeepestFolder);
    }
    check_interrupt();
    const std::string part(pattern.substr(0, pattern.find('/')));
    const std::string_view rest = pattern.substr(std::min(pattern.size(), part.size() + 1));
    if (tree != nullptr && tree->lacks(at)) {
      Finder finder = *this;
      finder.tree = nullptr;
      finder.search(at, pattern, depth, found);
    } else if (!pattern.empty() && part != "**") {
      search_each(named(at, part, !rest.empty()), rest, depth, found);
    } else if (root.is_remote() && tree == nullptr) {
      const Tree walked(*root.store, at.key, pattern, opens_folders);
      Finder finder = *this;
      finder.tree = &walked;
      finder.search(at, pattern, depth, found);
    } else {
      if (!rest.empty()) search(at, rest, depth + 1, found);
      for (const ObjectInfo& entry : matching(list(at), "*")) {
        const bool is_leaf = rest.empty() && (!entry.is_folder || is_kept_link(entry));
        search(entry, is_leaf ? "" : pattern, depth + 1, found);
      }
    }
  }

  void search_each(const Entries& entries, std::string_view rest, int depth, Entries& found) const {
    const bool in_parallel = root.is_remote() && tree == nullptr && !is_branch &&
                             std::ranges::count(entries, true, &ObjectInfo::is_folder) > 1;
    Finder finder = *this;
    finder.is_branch = is_branch || in_parallel;
    std::vector<Entries> parts(entries.size());
    parallel_for(entries.size(), in_parallel ? kListingsAtOnce : 1,
                 [&](size_t i) { finder.search(entries[i], rest, depth + 1, parts[i]); });
    for (Entries& part : parts) std::ranges::move(part, std::back_inserter(found));
  }

  // What is called `part` in `folder`, or else what matches it.
  Entries named(const ObjectInfo& folder, const std::string& part, bool has_more) const {
    const Place literal = Place{root.store, folder.key} / part;
    const bool is_plain = part.find_first_of("*?[\\") == std::string::npos;
    if (tree == nullptr && (is_plain || !root.is_remote())) {
      if (root.is_remote() && has_more && !is_in_volume(root.key))
        return {{.key = literal.key, .is_folder = true}};
      if (auto info = literal.stat()) return {std::move(*info)};
      if (is_plain) return {};
    }
    Entries entries = list(folder);
    const auto is_other = [&](const ObjectInfo& entry) { return entry.key != literal.key; };
    if (std::ranges::all_of(entries, is_other)) return matching(std::move(entries), part);
    std::erase_if(entries, is_other);
    return entries;
  }

  Entries matching(Entries entries, const std::string& part) const {
    std::erase_if(entries, [&](const ObjectInfo& entry) {
      const std::string name = name_of(entry);
      return (opens_folders && name == "__pycache__") ||
             ::fnmatch(part.c_str(), name.c_str(), FNM_PERIOD) != 0;
    });
    return entries;
  }

  Entries list(const ObjectInfo& folder) const {
    return tree != nullptr ? tree->list(folder.key) : root.store->list(folder.key);
  }

  bool is_kept_link(const ObjectInfo& entry) const {
    if (links != Links::kKeep) return false;
    return root.is_remote() ? is_link(entry) : look_at(entry.key, links).kind == FileKind::kLink;
  }

  const Place& root;
  bool opens_folders = false;
  Links links = Links::kFollow;
  const Tree* tree = nullptr;
  bool is_branch = false;  // Of a search that is already parallel.
};
// NOLINTEND(misc-no-recursion)

Entries expand(const Place& pattern, bool opens_folders, Links links) {
  Entries found;
  if (const auto folder = fixed_folder(pattern)) {
    const std::string_view rest = std::string_view(pattern.key).substr((*folder / "").key.size());
    if (rest.starts_with('/') || rest.find("//") != std::string_view::npos) {
      throw Error(Code::kUsage, "{}: a pattern cannot have an empty part", pattern.key)
          .with_hint("look for a doubled '/', or a variable that is not set");
    }
    Finder{*folder, opens_folders, links}.search({.key = folder->key, .is_folder = true}, rest, 0,
                                                 found);
  }
  return found;
}

}  // namespace

std::optional<Place> fixed_folder(const Place& pattern) {
  const std::string& key = pattern.key;
  // The brackets of an IPv6 address are no wildcard.
  const size_t path = pattern.is_remote() ? key.find('/', key.find("://") + 3) : 0;
  const size_t wildcard = key.find_first_of("*?[", path);
  if (wildcard == std::string::npos) return std::nullopt;
  return Place{pattern.store, key.substr(0, wildcard + 1)}.parent();
}

std::vector<ObjectInfo> find_files(const Place& pattern) {
  const auto literal = pattern.stat();
  if (!literal) return expand(pattern, true, Links::kFollow);
  Entries found;
  Finder{.root = pattern, .opens_folders = true}.search(*literal, "", 0, found);
  return found;
}

std::vector<ObjectInfo> find_matches(const Place& pattern, Links links) {
  return expand(pattern, false, links);
}

}  // namespace headrace
