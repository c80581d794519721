#include "copy/selection.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "store/glob.h"
#include "store/links.h"

namespace headrace {
namespace {

// `above` has where the links that led here lie, with none left in their keys.
// NOLINTNEXTLINE(misc-no-recursion): a path has only so many links.
void walk_remote(const Place& folder, Links links, const TreeVisitor& visitor,
                 const std::vector<std::string>& above) {
  const Store& store = *folder.store;
  store.walk(folder.key, [&](const ObjectInfo& info) {
    const Entry entry = entry_of(info, links);
    if (!visitor.visit(entry) || !entry.info.is_folder || !is_link(info)) return;
    const Place link{folder.store, info.key};
    std::vector<std::string> trail = above;
    try {
      link.stat();  // A node may refuse where it leads.
      trail.push_back(store.without_links(link.parent().key));
      const std::string target = store.without_links(link.key);
      if (std::ranges::any_of(trail, [&](const auto& key) { return is_at_or_below(key, target); }))
        throw Error(Code::kInvalid, "{}: leads back to a folder that holds it", link.key);
    } catch (const Error& problem) {
      if (problem.code() == Code::kCancelled) throw;
      visitor.fail(link.key, problem);
      return;
    }
    walk_remote(link, links, visitor, trail);
  });
}

Entry local_entry(const std::string& path, Links links) {
  LocalEntry found = look_at(path, links);
  return {std::move(found.info), found.kind};
}

Entry entry_at(const Place& place, Links links) {
  if (!place.is_remote()) return local_entry(place.key, links);
  const auto info = place.stat();
  return info ? entry_of(*info, links) : Entry();
}

class LocalWalk {
 public:
  LocalWalk(Links links, const TreeVisitor& visitor) : links_(links), visitor_(visitor) {}

  // NOLINTNEXTLINE(misc-no-recursion): bounded by the longest path.
  void enter(const LocalEntry& folder) {
    std::vector<std::string> paths;
    attempt(folder.info.key, [&] { paths = paths_in(folder.info.key); });
    above_.emplace_back(folder.device, folder.inode);
    for (const std::string& path : paths) {
      check_interrupt();
      LocalEntry entry;
      attempt(path, [&] { entry = look_once(path); });
      if (entry.kind == FileKind::kAbsent) continue;
      if (visitor_.visit({entry.info, entry.kind}) && entry.info.is_folder) enter(entry);
    }
    above_.pop_back();
  }

 private:
  LocalEntry look_once(const std::string& path) const {
    LocalEntry entry = look_at(path, links_);
    if (entry.info.is_folder &&
        std::ranges::count(above_, std::pair(entry.device, entry.inode)) > 0) {
      throw Error(Code::kInvalid, "{}: leads back to a folder that holds it", path);
    }
    return entry;
  }

  void attempt(const std::string& path, const std::function<void()>& action) const {
    try {
      action();
    } catch (const Error& problem) {
      visitor_.fail(path, problem);
    }
  }

  Links links_;
  const TreeVisitor& visitor_;
  std::vector<std::pair<uint64_t, uint64_t>> above_;
};

}  // namespace

Entry entry_of(ObjectInfo info, Links links) {
  if (is_link(info) && links == Links::kKeep) info.is_folder = false;
  FileKind kind = is_link(info) ? FileKind::kLink : FileKind::kFile;
  if (is_special(info)) kind = FileKind::kSpecial;
  if (info.is_folder) kind = FileKind::kFolder;
  return {std::move(info), kind};
}

FileSelection select(const std::string& typed, const Opener& opener, Links links) {
  const Place place = opener(typed);
  const bool wants_folder = is_typed_as_folder(typed, place);
  FileSelection selection{.place = place, .base = place.parent()};
  Entry literal = entry_at(place, links);
  if (wants_folder && literal.kind == FileKind::kFile && !place.store->list(place.key).empty()) {
    literal = entry_of({.key = place.key, .is_folder = true}, links);
  }
  const std::optional<Place> base = fixed_folder(place);
  if (literal.kind != FileKind::kAbsent) {
    if (wants_folder && literal.kind != FileKind::kFolder) {
      throw Error(Code::kInvalid, "{}: is {}, not a folder", place.key,
                  literal.kind == FileKind::kLink ? "a link" : "a file")
          .with_hint("leave out the final '/'");
    }
    selection.entries.push_back(std::move(literal));
  } else if (base) {
    selection.base = *base;
    selection.is_pattern = true;
    for (ObjectInfo& match : find_matches(place, links)) {
      Entry entry =
          place.is_remote() ? entry_of(std::move(match), links) : local_entry(match.key, links);
      if (entry.kind == FileKind::kAbsent || (wants_folder && !entry.info.is_folder)) continue;
      selection.entries.push_back(std::move(entry));
    }
  }
  return selection;
}

void drop_nested(FileSelection& selection) {
  std::set<std::string, std::less<>> folders;
  for (const Entry& entry : selection.entries) {
    if (entry.info.is_folder) folders.insert(entry.info.key);
  }
  std::set<std::pair<std::string, bool>> seen;
  std::erase_if(selection.entries, [&](const Entry& entry) {
    const std::string_view key = entry.info.key;
    for (size_t end = key.find('/'); end != std::string::npos; end = key.find('/', end + 1)) {
      if (folders.contains(key.substr(0, end))) return true;
    }
    return !seen.emplace(key, entry.info.is_folder).second;
  });
}

Error nothing_at(const FileSelection& selection) {
  return {Code::kNotFound, "{}: {}", selection.place.key,
          selection.is_pattern ? "nothing matches it" : "no such file or folder"};
}

bool is_typed_as_folder(const std::string& typed, const Place& place) {
  std::string_view text = typed;
  if (!place.is_remote()) return text.ends_with('/') || text.ends_with("/.");
  const size_t mark = text.rfind('?');
  if (text.find('=', mark) != std::string::npos && !place.key.ends_with(text.substr(mark))) {
    text = text.substr(0, mark);
  }
  return text.ends_with('/');
}

std::string name_below(const Place& folder, const std::string& key) {
  return key.substr(std::min(key.size(), folder.key == "/" ? 1 : folder.key.size() + 1));
}

std::string identity_of(const Place& place) {
  if (place.is_remote()) return place.store->server() + " " + place.store->without_links(place.key);
  std::error_code failure;
  const std::string real = std::filesystem::weakly_canonical(place.key, failure);
  return failure ? place.key : real;
}

bool is_at_or_below(std::string_view key, std::string_view folder) {
  return key.starts_with(folder) &&
         (key.size() == folder.size() || folder == "/" || key[folder.size()] == '/');
}

bool is_manifest(std::string_view key) { return key.ends_with("/manifest.json"); }

void walk_tree(const Place& folder, Links links, const TreeVisitor& visitor) {
  if (folder.is_remote()) {
    walk_remote(folder, links, visitor, {});
  } else {
    LocalWalk(links, visitor).enter(look_at(folder.key, Links::kFollow));
  }
}

}  // namespace headrace
