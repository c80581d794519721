#include "base/text.h"
#include "volume/checker.h"
#include "volume/survey.h"
#include "volume/versions.h"

namespace headrace::volume {
namespace {

constexpr size_t kPage = 512;
// Each so many files with several names cost a scan of the entries.
constexpr size_t kMostRemembered = 1 << 20;

// Returns where the next page starts.
Id check_inode_page(Checker& checker, Interval ids, std::set<Id>& linked) {
  std::map<Id, Inode> inodes;
  Id end = ids.end;
  checker.look([&](Look& look) {
    std::set<Id> page;
    for (const db::Row& row : look.scope.at(ids.begin).query(
             "SELECT id FROM @inodes WHERE id >= $1 ORDER BY id LIMIT $2", {ids.begin, kPage})) {
      page.insert(row.integer(0));
    }
    end = page.size() == kPage ? *page.rbegin() + 1 : ids.end;
    inodes = read_inodes(look.scope, page);
    if (ids.contains(kRoot) && !page.contains(kRoot))
      look.add("name", kRoot, "the root has no row");
    check_inodes(look, checker.volume, inodes);
    check_extents(look, checker.volume, inodes, {ids.begin, end});
  });
  checker.done.inodes += inodes.size();
  for (const auto& [id, inode] : inodes) {
    if (!inode.is_directory() && inode.removed_ms == 0 && (inode.links != 1 || inode.parent == 0))
      linked.insert(id);
  }
  return end;
}

// By the tables' keys, which also finds what no path leads to.
void check_all(Checker& checker) {
  const Tables& tables = checker.volume.tables();
  std::set<Id> linked;
  const auto doubt = [&](const std::set<Id>& more) {
    linked.insert(more.begin(), more.end());
    if (linked.size() >= kMostRemembered) check_file_links(checker, std::exchange(linked, {}));
  };
  for (const Range& range : tables.ranges()) {
    check_entries(checker, range, 0, doubt);
    for (Id next = range.first; next < range.end;) {
      std::set<Id> more;
      next = check_inode_page(checker, {next, range.end}, more);
      doubt(more);
    }
  }
  check_file_links(checker, linked);
  check_usage(checker);
  scan_rows(tables, "SELECT id FROM @objects WHERE id > $1 ORDER BY id LIMIT $2", kPage,
            [&](const db::Rows& page) {
              std::set<Id> ids;
              for (const db::Row& row : page) ids.insert(row.integer(0));
              check_object_counts(checker, {*ids.begin(), *ids.rbegin() + 1});
              check_stored(checker, ids, nullptr);
            });
}

void check_some(Checker& checker, const std::set<Id>& ids, std::set<Id>& sound) {
  std::set<Id> objects;
  checker.look([&](Look& look) {
    const std::map<Id, Inode> inodes = read_inodes(look.scope, ids);
    check_inodes(look, checker.volume, inodes);
    for (const auto& [id, inode] : inodes)
      objects.merge(check_extents(look, checker.volume, {{id, inode}}, {id, id + 1}));
  });
  checker.done.inodes += ids.size();
  if (sound.size() > kMostRemembered) sound.clear();
  std::erase_if(objects, [&](Id id) { return sound.contains(id); });
  while (!objects.empty()) {
    std::set<Id> page;
    while (!objects.empty() && page.size() < kPage) page.insert(objects.extract(objects.begin()));
    sound.merge(check_stored(checker, page, &ids));
  }
}

void check_tree(Checker& checker, const Spot& top) {
  const Tables& tables = checker.volume.tables();
  std::set<Id> sound;
  check_some(checker, {top.inode.id}, sound);
  if (!top.inode.is_directory()) return;
  walk_directories(tables, top, [&](const Spot& spot) {
    check_entries(checker, tables.range_of(spot.inode.id), spot.inode.id, [](const auto&) {});
    for_each_page(tables, spot.inode.id, [&](const std::vector<Listed>& page) {
      std::set<Id> ids;
      for (const Listed& one : page) ids.insert(one.inode.id);
      check_some(checker, ids, sound);
    });
    return true;
  });
}

}  // namespace

void Look::add(std::string kind, const Inode& inode, std::string message, Repair repair) {
  if (is_kept(inode)) {
    message += fmt::format(" (kept as {})", quote(inode.name));
  } else if (inode.removed_ms != 0) {
    message += " (in the trash)";
  }
  found.emplace_back(
      Problem{std::move(kind), inode.id, ancestry.path_of(inode), std::move(message)},
      std::move(repair));
}

void Look::add(std::string kind, Id inode, std::string message, Repair repair) {
  if (const Inode* known = ancestry.find(inode)) {
    add(std::move(kind), *known, std::move(message), std::move(repair));
  } else {
    found.emplace_back(Problem{std::move(kind), inode, {}, std::move(message)}, std::move(repair));
  }
}

void Checker::look(const std::function<void(Look&)>& work) {
  check_interrupt();
  std::vector<std::pair<Problem, Repair>> found;
  bool may_be_torn = false;
  const auto see = [&](Scope& scope) {
    Look seen(scope);
    work(seen);
    found = std::move(seen.found);
    may_be_torn = scope.spans_servers();
  };
  volume.tables().read(see);
  // Between the moments of two servers, writers may have made it seem so.
  if (may_be_torn && !found.empty()) persist([&] { volume.tables().read_all(see); });
  for (auto& [problem, repair] : found) {
    problem.is_repaired = options.repairs && repair && repair();
    ++done.problems;
    done.repaired += problem.is_repaired ? 1 : 0;
    report(problem);
  }
}

Checked check(Volume& volume, const CheckOptions& options,
              const std::function<void(const Problem&)>& report) {
  Checker checker{volume, options, report};
  if (names_in(options.path).empty()) {
    check_all(checker);
  } else {
    check_tree(checker, find_spot(volume, options.path));
  }
  if (checker.done.repaired > 0) volume.session().run({}, [](Edit&) {}, true);
  return checker.done;
}

}  // namespace headrace::volume
