// All bytes live behind this interface: immutable, versioned objects under keys that '/' divides.
// A key is an absolute path or a whole URL, such as s3://bucket/key, so messages can show it.
// Stores and readers are thread-safe; a writer belongs to one thread. Failures throw Error.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"
#include "base/interrupt.h"

namespace headrace {

struct ObjectInfo {
  std::string key;
  uint64_t size = 0;
  std::string version;  // Differs once the object has been replaced or changed.
  bool is_folder = false;
  int64_t modified_ms = 0;  // Since 1970.
  // Of a file: its inode's last change. A cache needs it too, since another file can be given the
  // same inode, size and time.
  int64_t changed_ns = 0;
};

// What a store itself knows of an object's whole content.
struct StoredChecksums {
  std::optional<uint32_t> crc32c;
  std::string md5;  // In lower-case hexadecimal, or empty.
  std::optional<uint32_t> crc32;
  std::optional<uint64_t> crc64nvme;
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

  // Whether a read may cost a round trip, so that one long read is far better than several short.
  virtual bool is_remote() const { return false; }

  // Brings a range into the cache that reads come through, if there is one.
  virtual void fetch(Interval /*range*/) const {}

  // Drops any cached copy of a range that proved wrong. False if reading again cannot help.
  virtual bool forget(Interval /*range*/) const { return is_remote(); }
};

// An object that does not exist until `commit`. Dropping the writer leaves nothing behind.
class Writer {
 public:
  virtual ~Writer() = default;

  // Advice, before the first `append`, of how large the object will be.
  virtual void expect_size(uint64_t /*bytes*/) {}

  virtual void append(std::string_view bytes) = 0;

  // Publishes the object whole and durably.
  virtual void commit() = 0;

  // After `commit`, the version that it made. Empty if that is not known.
  virtual std::string version() const { return ""; }
};

// The same for an object of known size whose parts are at hand together. Thread-safe.
class PartWriter {
 public:
  virtual ~PartWriter() = default;

  // Each part is written once, and the calls begin in order. One may wait for those before it.
  // Parts are fastest from memory that is aligned to a page.
  virtual void write(size_t part, std::string_view bytes) = 0;

  virtual void commit() = 0;
};

// Every part but the last has `part_bytes`, a multiple of 4,096.
struct Parts {
  uint64_t object_bytes = 0;
  uint64_t part_bytes = 0;

  size_t count() const { return divide_up(object_bytes, part_bytes); }
};

class IntentSink;

enum class IfExists : std::uint8_t { kReplace, kFail };

class Store {
 public:
  using Visit = std::function<void(const ObjectInfo&)>;

  virtual ~Store() = default;

  // The server, for a store that has one. With a key it names an object among all stores.
  virtual std::string server() const { return ""; }

  // What follows a key in a typed place to choose this store, such as "?profile=a".
  virtual std::string query() const { return ""; }

  // If nodes stand in front of the store, the store itself.
  virtual std::shared_ptr<Store> direct() const { return nullptr; }

  // Whom to tell of a key's future. Null unless nodes serve it.
  virtual std::shared_ptr<IntentSink> intents(const std::string& /*key*/) const { return nullptr; }

  virtual std::optional<ObjectInfo> stat(const std::string& key) const = 0;

  // The objects and folders directly in `folder`, sorted by key. Empty if there is no such folder.
  virtual std::vector<ObjectInfo> list(const std::string& folder) const = 0;

  // Those of them whose names begin with one of `starts`, none of which begins with another. A
  // store that lists a page at a time takes the starts side by side.
  virtual std::vector<ObjectInfo> list_starting(const std::string& folder,
                                                std::span<const std::string> starts) const;

  // Visits every object below `folder`, at any depth, and every folder that exists in its own
  // right, each before what it holds.
  virtual void walk(const std::string& folder, const Visit& visit) const;

  // Throws kNotFound.
  virtual std::shared_ptr<Reader> open(const std::string& key) const = 0;

  // Opens what `stat` or a listing gave, with no request if it can. If that version is gone, this
  // or a read throws kChanged or kNotFound.
  virtual std::shared_ptr<Reader> open_version(const ObjectInfo& object) const;

  // The same as `open`, for a key that is written only once. A cache may then answer for it.
  virtual std::shared_ptr<Reader> open_sealed(const std::string& key) const { return open(key); }

  // The same again, for a caller that knows the size and verifies what it reads. It may save a
  // request, and then a read throws what `open` would.
  virtual std::shared_ptr<Reader> open_known(const std::string& key, uint64_t /*size*/) const {
    return open(key);
  }

  // Those that can be had without reading the object.
  virtual StoredChecksums checksums(const ObjectInfo& /*object*/) const { return {}; }

  // With kFail, `commit` throws kExists if the key is taken; of racing writers exactly one wins.
  virtual std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) = 0;

  // Replaces any object that has the key.
  virtual std::unique_ptr<PartWriter> create_in_parts(const std::string& key, Parts parts);

  // Writes an object that is all in memory, with no copy where the store can. It replaces any.
  virtual void put(const std::string& key, std::string_view bytes);

  // Makes a folder and those above it, in a store whose folders exist in their own right.
  virtual void make_folder(const std::string& /*key*/) {}

  // Renames an object or a folder in one step, replacing an object. False if the store cannot.
  virtual bool move(const std::string& /*from*/, const std::string& /*to*/) { return false; }

  // Copies that version without moving its bytes, replacing an object. False if the store cannot.
  virtual bool clone(const ObjectInfo& /*from*/, const std::string& /*to*/) { return false; }

  // The key with its links followed as far as it exists, in a remote store that has links.
  virtual std::string without_links(const std::string& key) const { return key; }

  // Removes an object or an empty folder. An absent key is no error.
  virtual void remove(const std::string& key) = 0;

  // Removes objects, in any order.
  virtual void remove_many(std::span<const std::string> keys);

  // Clears what writers that died left at or below `key`: all that has been idle for `idle`.
  virtual void clear_abandoned(const std::string& /*key*/, Duration /*idle*/) {}

  // The same, for one object, or for those directly in a folder that exists in its own right.
  virtual void clear_abandoned_at(const std::string& /*key*/, Duration /*idle*/) {}

  // The keys at or below `key` that have unfinished uploads, if the store keeps a list of those.
  virtual std::vector<std::string> unfinished(const std::string& /*key*/) const { return {}; }

  // Claims `folder` for one writing process until the result is dropped or the process dies, and
  // clears what dead writers left in it. Throws kExists if it is claimed. A store that has no
  // locks returns null.
  virtual std::shared_ptr<void> claim(const std::string& /*folder*/) { return nullptr; }

  // How many copies of a file the store is told to keep, if it has such a setting. One that has
  // throws kNotFound for an absent file, and kUnsupported for one that is erasure-coded.
  virtual std::optional<unsigned> replication(const std::string& /*key*/) const {
    return std::nullopt;
  }

  // The store makes or drops copies afterwards, and the version stays. Throws as `replication`
  // does, kUnsupported if there is no such setting, or kIo if the server refuses.
  virtual void set_replication(const std::string& key, unsigned copies);
};

}  // namespace headrace
