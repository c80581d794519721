// A volume of two ranges for each test: in SQLite, or in the database at HEADRACE_TEST_DATABASE.
// With HEADRACE_TEST_PARTITIONS, URLs with spaces between them, the second is on the first of
// those, and each other one has a range more.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <iterator>
#include <sstream>

#include "base/process.h"
#include "base/settings.h"
#include "open/opener.h"
#include "support/files.h"
#include "volume/file.h"
#include "volume/names.h"
#include "volume/partitioning.h"

namespace headrace::volume {

inline std::vector<std::string> test_partitions() {
  std::istringstream urls(environment("HEADRACE_TEST_PARTITIONS").value_or(""));
  return {std::istream_iterator<std::string>(urls), {}};
}

class VolumeTest : public testing::Test {
 protected:
  // As another process would have it.
  std::unique_ptr<Volume> open_another(Options options = {}) const {
    return std::make_unique<Volume>(Catalog(url), description.name, opener, std::move(options));
  }

  Description create(const std::vector<std::string>& partitions) const {
    const Description made = catalog.create({.name = "v" + random_id(),
                                             .pool = (scratch / "pool").key,
                                             .firsts = even_ranges(partitions.empty() ? 2 : 1)},
                                            opener);
    for (const std::string& one : partitions) add_server(catalog.tables_of(made), one);
    // Nobody has it open, so there is no need to wait as `open_ranges` does.
    catalog.tables_of(made).transact({}, [&](Scope& scope) {
      scope.transaction().post("UPDATE volume_ranges SET state = 1 WHERE volume = $1", {made.id});
    });
    return catalog.get(made.name);
  }

  Scratch scratch;
  Opener opener = make_opener();
  std::string url = environment("HEADRACE_TEST_DATABASE").value_or((scratch / "catalog.db").key);
  Catalog catalog{url};
  Description description = create(test_partitions());
  Volume volume{catalog, description.name, opener};
};

inline Id make_directory(Volume& volume, const Name& name) {
  return make(volume, name, {.mode = S_IFDIR | 0755}).id;
}

inline void write_at(Volume& volume, Id id, uint64_t offset, std::string_view bytes) {
  const std::shared_ptr<File> file = volume.files().share(id);
  file->write(offset, bytes, file->failures());
  file->commit(false, file->failures());
}

inline Id make_file(Volume& volume, const Name& name, std::string_view bytes = "") {
  const Id id = make(volume, name, {}).id;
  write_at(volume, id, 0, bytes);
  return id;
}

inline std::string read_all(Volume& volume, Id id) {
  const std::shared_ptr<File> file = volume.files().share(id);
  std::string bytes(file->refresh().size, '?');
  bytes.resize(file->read(0, bytes));
  return bytes;
}

// The errno value that `action` throws, or 0.
inline int refusal_of(const std::function<void()>& action) {
  try {
    action();
    return 0;
  } catch (const Error& error) {
    return error.errno_value() == 0 ? -1 : error.errno_value();
  }
}

}  // namespace headrace::volume
