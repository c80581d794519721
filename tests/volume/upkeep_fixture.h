// For the tests of upkeep, which damage rows and look into the pool.
#pragma once

#include "volume/check.h"
#include "volume/contents.h"
#include "volume/fixture.h"
#include "volume/gc.h"
#include "volume/survey.h"
#include "volume/tenure.h"
#include "volume/tree_walk.h"

namespace headrace::volume {

using Words = std::set<std::string>;

inline constexpr GcOptions kAtOnce{.grace = {}, .settling = {}};

// Its heartbeats come often, so that garbage collection need not wait long for them.
inline Options quick() { return {.session = {.beat = std::chrono::milliseconds(200)}}; }

// Each as "KIND PATH".
inline Words problems_of(Volume& volume, const CheckOptions& options = {.reads_data = true}) {
  Words found;
  check(volume, options, [&](const Problem& problem) {
    found.insert(fmt::format("{} {}{}", problem.kind, problem.path.value_or("?"),
                             problem.is_repaired ? " repaired" : ""));
  });
  return found;
}

class UpkeepTest : public VolumeTest {
 protected:
  UpkeepTest() { catalog.set_trash(description, {}); }

  // In each range.
  void run_sql(std::string_view statement, db::Values values = {}) const {
    volume.tables().transact({}, [&](Scope& scope) {
      for (const Range& range : scope.tables().ranges())
        scope.range(range.number).execute(statement, values);
    });
  }

  int64_t count_rows(std::string_view table) const {
    return volume.tables().get([&](Scope& scope) {
      int64_t count = 0;
      for (const Range& range : scope.tables().ranges())
        count += scope.range(range.number)
                     .query(fmt::format("SELECT count(*) FROM @{}", table))[0]
                     .integer(0);
      return count;
    });
  }

  Place folder() const { return opener(description.pool) / description.identity; }

  // The sizes of the objects in the pool.
  std::multiset<uint64_t> stored() const {
    std::multiset<uint64_t> sizes;
    scan_member(0, folder(), [&](const std::vector<Stored>& page) {
      for (const Stored& object : page) sizes.insert(object.size);
    });
    return sizes;
  }

  // That of the file's first extent.
  Object object_in(Id file) const {
    return volume.tables().get([&](Scope& scope) {
      return read_objects(scope, {read_extents(scope, file).at(0).object}).begin()->second;
    });
  }

  Id clone_of(Id file, const Name& name) {
    const Id copy = make(volume, name, {}).id;
    edit_file(
        volume, copy, [&](Edit& edit) { clone(edit, file, {0, kLargestFileBytes}, copy, 0); },
        file);
    return copy;
  }

  std::string read_path(std::string_view path) {
    return read_all(volume, find_spot(volume, path).inode.id);
  }
};

}  // namespace headrace::volume
