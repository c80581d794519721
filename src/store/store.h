// All bytes live behind this interface: immutable, versioned objects under keys that '/' divides.
// Stores and readers are thread-safe; a writer belongs to one thread. Failures throw Error.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace headrace {

struct ObjectInfo {
  std::string key;
  uint64_t size = 0;
  std::string version;  // Differs once the object has been replaced or changed.
  bool is_folder = false;
};

// One version of one object.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual const ObjectInfo& info() const = 0;

  // Fills `out` from `offset`, a range inside `info().size`. Throws kChanged if it finds that the
  // version is gone.
  virtual void read(uint64_t offset, std::span<char> out) const = 0;

  // Throws kChanged unless the version is intact. A read may miss a change made in place, so
  // callers that have no checksums ask after reading.
  virtual void check_unchanged() const {}

  // Advice that a range will be read soon.
  virtual void will_need(Interval /*range*/) const {}
};

// An object that does not exist until `commit`. Dropping the writer leaves nothing behind.
class Writer {
 public:
  virtual ~Writer() = default;

  virtual void append(std::string_view bytes) = 0;

  // Publishes the object whole and durably.
  virtual void commit() = 0;
};

enum class IfExists : std::uint8_t { kReplace, kFail };

class Store {
 public:
  virtual ~Store() = default;

  virtual std::optional<ObjectInfo> stat(const std::string& key) const = 0;

  // The objects and folders directly in `folder`, sorted by key. Empty if there is no such folder.
  virtual std::vector<ObjectInfo> list(const std::string& folder) const = 0;

  // Throws kNotFound.
  virtual std::shared_ptr<Reader> open(const std::string& key) const = 0;

  // With kFail, `commit` throws kExists if the key is taken; of racing writers exactly one wins.
  virtual std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) = 0;

  // Removes an object or an empty folder. An absent key is no error.
  virtual void remove(const std::string& key) = 0;

  // Claims `folder` for one writing process until the result is dropped or the process dies, and
  // clears what dead writers left in it. Throws kExists if it is claimed. A store that has no
  // locks returns null.
  virtual std::shared_ptr<void> claim(const std::string& /*folder*/) { return nullptr; }
};

}  // namespace headrace
