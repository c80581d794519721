// What a volume is made of. docs/formats.md describes the rows.
#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/integers.h"

namespace headrace::volume {

// Of an inode or an object. None is used twice.
using Id = uint64_t;

inline constexpr Id kRoot = 1;

inline constexpr size_t kLongestName = 255;
inline constexpr size_t kLongestPath = 4095;  // And the longest target of a link.
inline constexpr uint64_t kLargestFileBytes = uint64_t{1} << 60;
inline constexpr uint64_t kMostLinks = 65000;  // To a file.

inline constexpr uint64_t kObjectBytes = 16 * kMiB;
// A commit of no more than this goes into rows, and so costs the pool no request.
inline constexpr uint64_t kLargestInlineBytes = 64 * kKiB;
// Extents of no more than this stay there. The others are packed into objects later.
inline constexpr uint64_t kTinyBytes = 4 * kKiB;

struct Time {
  int64_t seconds = 0;  // Since 1970.
  int64_t nanoseconds = 0;

  static Time now();
  static Time from_ns(int64_t ns);
  int64_t ms() const { return (seconds * 1000) + (nanoseconds / 1'000'000); }
  bool operator==(const Time&) const = default;
};

int64_t now_ns();

struct Inode {
  Id id = 0;
  uint32_t mode = 0;  // With the type.
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t links = 0;  // 0 once it is removed.
  uint64_t size = 0;
  uint64_t stored_bytes = 0;  // The size less the holes.
  uint64_t extents = 0;
  // Rises with each change of the content, and with no move of it. It is a time, not a count, so
  // that a commit which a crash has undone does not leave its version to other bytes.
  uint64_t version = 0;
  Time accessed;
  Time modified;
  int64_t changed_ns = 0;
  uint64_t device = 0;
  Id quota = 0;  // The nearest directory that has one: itself, one above it, or the root.
  // One of its names, or its last. A file that has lost this one and kept another has parent 0.
  Id parent = 0;
  std::string name;
  std::string target;
  int64_t removed_ms = 0;  // By the database's clock.

  bool is_file() const { return S_ISREG(mode); }
  bool is_directory() const { return S_ISDIR(mode); }
  bool is_link() const { return S_ISLNK(mode); }
};

struct Name {
  Id directory = 0;
  std::string text;

  auto operator<=>(const Name&) const = default;
};

// Bytes of a file that lie together in an object, or in a row.
struct Extent {
  uint64_t at = 0;
  uint64_t length = 0;
  Id object = 0;       // 0 in a row.
  uint64_t start = 0;  // In the object, or in `bytes`.
  std::shared_ptr<const std::string> bytes;

  uint64_t end() const { return at + length; }
  std::string_view inline_bytes() const { return std::string_view(*bytes).substr(start, length); }
  // Its part in `range`, which it overlaps.
  Extent slice(Interval range) const;
  // Whether both are the same bytes in the same place.
  bool operator==(const Extent& other) const;
};

struct Object {
  Id id = 0;
  uint64_t size = 0;
  // An attached file, which is never changed or deleted. Its location is a place as users type it.
  bool is_foreign = false;
  std::string location;  // Below the pool's folder.
  std::string version;   // Of a foreign one. Of our own, its `Placement`.
  std::string sums;      // Of our own: the CRC-32C of each piece.
};

struct Usage {
  int64_t bytes = 0;
  int64_t inodes = 0;

  Usage& operator+=(const Usage& other);
  Usage operator-() const { return {-bytes, -inodes}; }
  bool operator==(const Usage&) const = default;
};

// What a file system refuses, as opposed to a failure. `what` is a name or a path.
class Refusal : public Error {
 public:
  Refusal(int number, std::string_view what);

 protected:
  // In other words than the number's.
  Refusal(int number, Error why) : Error(std::move(why).with_errno(number)) {}
};

// Throws a Refusal for one that no entry can have.
void check_name(std::string_view name);

}  // namespace headrace::volume
