#include "copy/routes.h"

#include <map>

#include "base/text.h"
#include "base/workers.h"
#include "copy/outage.h"
#include "store/local_file.h"

namespace headrace {
namespace {

constexpr unsigned kLookUpsAtOnce = 16;

void refuse_overlaps(Routes& found) {
  std::map<std::pair<std::string, bool>, std::string> source_of;
  std::erase_if(found.routes, [&](const Route& route) {
    const std::string from = identity_of(route.source);
    const std::string to = identity_of(route.destination);
    if (from == to || (route.entry.info.is_folder && is_at_or_below(to, from))) {
      throw Error(Code::kUsage, "{}: cannot be copied {} itself, to {}", route.source.key,
                  from == to ? "onto" : "into", route.destination.key);
    }
    const auto [known, is_new] =
        source_of.try_emplace({route.destination.key, route.entry.info.is_folder}, from);
    if (known->second != from) {
      throw Error(Code::kUsage, "{}: more than one source would be copied to it",
                  route.destination.key);
    }
    (route.entry.info.is_folder ? found.source_folders : found.source_files).insert(from);
    return !is_new;
  });
  for (const Route& route : found.routes) {
    if (found.is_in_a_source(identity_of(route.destination))) {
      throw Error(Code::kUsage, "{}: cannot be copied to {}, which is or lies in another source",
                  route.source.key, route.destination.key);
    }
  }
}

// Of several sources, one that cannot be looked up fails alone, provided that its store answers.
FileSelection select_source(const std::string& typed, const Opener& opener, bool is_alone,
                            std::optional<Error>& failure) {
  try {
    return select(typed, opener, Links::kFollow);
  } catch (const Error& problem) {
    if (is_alone || problem.code() != Code::kIo) throw;
    const Place place = opener(typed);
    if (!answers(place)) throw;
    failure = problem;
    return {.place = place, .base = place.parent()};
  }
}

// Or else `cp '**/*.txt' out` would find more at each run.
void drop_earlier_copies(FileSelection& selection, const Place& root) {
  const Place base{nullptr, identity_of(selection.base)};
  const std::string written = identity_of(root);
  if (!selection.is_pattern || is_at_or_below(base.key, written)) return;
  std::erase_if(selection.entries, [&](const Entry& entry) {
    return is_at_or_below(joined(base, name_below(selection.base, entry.info.key)).key, written);
  });
}

void add_routes(const FileSelection& selection, bool keeps_names, bool is_into_folder,
                bool recursive, Routes& found) {
  for (const Entry& entry : selection.entries) {
    const bool is_inside = keeps_names || (is_into_folder && !entry.info.is_folder);
    // A bucket's root goes by the bucket's name.
    const std::string name = entry.info.key == selection.base.key
                                 ? std::string(selection.base.name())
                                 : name_below(selection.base, entry.info.key);
    const Place destination = is_inside ? joined(found.root, name) : found.root;
    if (entry.info.is_folder && !recursive) {
      found.failures.emplace_back(destination.key,
                                  Error(Code::kInvalid, "{}: is a folder", entry.info.key)
                                      .with_hint("-r copies all that it holds"));
    } else {
      found.routes.push_back({{selection.place.store, entry.info.key}, entry, destination});
    }
  }
}

}  // namespace

bool Routes::is_in_a_source(std::string_view identity) const {
  for (size_t end = identity.find('/'); end != std::string::npos;
       end = identity.find('/', end + 1)) {
    if (source_folders.contains(identity.substr(0, end))) return true;
  }
  return source_folders.contains(identity) || source_files.contains(identity);
}

Routes find_routes(const std::vector<std::string>& sources, const std::string& destination,
                   const Opener& opener, bool recursive) {
  Routes found{.root = opener(destination).direct()};
  std::vector<FileSelection> selections(sources.size());
  std::vector<std::optional<Error>> problems(sources.size());
  parallel_for(sources.size(), kLookUpsAtOnce, [&](size_t i) {
    selections[i] = select_source(sources[i], opener, sources.size() == 1, problems[i]);
    drop_earlier_copies(selections[i], found.root);
    if (recursive) drop_nested(selections[i]);
  });
  const std::optional<ObjectInfo> there = found.root.stat();
  found.root_existed = there.has_value();
  const bool is_into_folder =
      is_typed_as_folder(destination, found.root) || (there && there->is_folder);
  for (size_t i = 0; i < selections.size(); ++i) {
    const FileSelection& selection = selections[i];
    if (selection.entries.empty()) {
      found.failures.emplace_back((found.root / selection.place.name()).key,
                                  problems[i].value_or(nothing_at(selection)));
    }
    add_routes(selection, sources.size() > 1 || selection.is_pattern, is_into_folder, recursive,
               found);
  }
  refuse_overlaps(found);
  for (const Route& route : found.routes) {
    const bool needs_folder = route.entry.info.is_folder || route.destination.key != found.root.key;
    if (needs_folder && there && !there->is_folder && !has_flat_keys(found.root)) {
      throw Error(Code::kExists, "{}: is a file, and the sources need a folder", found.root.key);
    }
  }
  return found;
}

Place joined(const Place& folder, const std::string& name) {
  return folder.with_suffix(folder.key == "/" ? name : "/" + name);
}

void check_inside(const Place& root, const Place& place) {
  if (place.key == root.key) return;
  const std::string_view key = place.key;
  for (size_t start = joined(root, "").key.size(), end = 0; start <= key.size(); start = end + 1) {
    end = std::min(key.find('/', start), key.size());
    const std::string_view part = key.substr(start, end - start);
    const bool is_odd =
        part.empty() || part.find('\0') != std::string::npos || part.ends_with(kTemporarySuffix);
    if (part == "." || part == ".." || (is_odd && !has_flat_keys(root))) {
      throw Error(Code::kInvalid, "{}: is not written: a part of a path cannot be {}",
                  printable(key), part.empty() ? "empty" : quote(part));
    }
    if (root.is_remote() || end == key.size()) continue;
    const FileKind kind = look_at(place.key.substr(0, end), Links::kKeep).kind;
    if (kind != FileKind::kFolder && kind != FileKind::kAbsent) {
      throw Error(Code::kInvalid, "{}: is not written: {} is {}", key, key.substr(0, end),
                  kind == FileKind::kLink ? "a link" : "a file, not a folder");
    }
  }
}

bool has_flat_keys(const Place& place) { return place.key.starts_with("s3://"); }

}  // namespace headrace
