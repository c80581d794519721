// A volume of two ranges for each test: in SQLite, or in the database at HEADRACE_TEST_DATABASE.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "base/process.h"
#include "base/settings.h"
#include "open/opener.h"
#include "support/files.h"
#include "volume/file.h"
#include "volume/names.h"

namespace headrace::volume {

class VolumeTest : public testing::Test {
 protected:
  // As another process would have it.
  std::unique_ptr<Volume> open_another(Options options = {}) const {
    return std::make_unique<Volume>(Catalog(url), description.name, opener, std::move(options));
  }

  Scratch scratch;
  Opener opener = make_opener();
  std::string url = environment("HEADRACE_TEST_DATABASE").value_or((scratch / "catalog.db").key);
  Catalog catalog{url};
  Description description = catalog.create(
      {.name = "v" + random_id(), .pool = (scratch / "pool").key, .firsts = even_ranges(2)},
      opener);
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
