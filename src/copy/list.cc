#include "copy/list.h"

namespace headrace {

void list_place(const std::string& typed, const Opener& opener, bool recursive,
                const ListVisitor& visitor) {
  FileSelection selection = select(typed, opener, Links::kFollow);
  if (selection.entries.empty()) throw nothing_at(selection);
  if (recursive) drop_nested(selection);
  const Place& place = selection.place;
  const bool is_folder = !selection.is_pattern && selection.entries.front().info.is_folder;
  const auto show = [&](const Entry& entry) {
    if (!recursive || !entry.info.is_folder) {
      visitor.visit({place.store, entry.info.key}, entry,
                    name_below(is_folder ? place : selection.base, entry.info.key));
    }
    return recursive;
  };
  for (const Entry& entry : selection.entries) {
    if (!entry.info.is_folder || (selection.is_pattern && !recursive)) {
      show(entry);
    } else if (recursive || !place.is_remote()) {
      walk_tree({place.store, entry.info.key}, Links::kKeep,
                {show, [&](const std::string&, const Error& problem) { visitor.fail(problem); }});
    } else {
      for (const ObjectInfo& info : place.store->list(place.key)) {
        show(entry_of(info, Links::kKeep));
      }
    }
  }
}

}  // namespace headrace
