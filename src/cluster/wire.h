// What a node and its callers must spell alike. docs/api.md is the reference.
#pragma once

#include <optional>

#include "base/json.h"
#include "cache/block.h"
#include "net/http.h"
#include "store/store.h"

namespace headrace::cluster {

inline constexpr std::string_view kCrcHeader = "x-headrace-crc32c";
inline constexpr std::string_view kCopiesHeader = "x-headrace-copies";
// The microseconds that a read waited at the node.
inline constexpr std::string_view kWaitedHeader = "x-headrace-waited";
inline constexpr std::string_view kViewHeader = "x-headrace-view";
// From a node that has lost the catalog, so that another may know better.
inline constexpr std::string_view kCutOffHeader = "x-headrace-cut-off";
// The answer to a read that should go to another copy.
inline constexpr int kSpreadStatus = 300;

// Nodes prove themselves to each other with this access key, which no tenant can have.
inline constexpr std::string_view kNodeAccessKey = ".node";

struct Key {
  std::string access;  // Empty for none.
  std::string secret;
};

// An Authorization header. It covers the method, the target, the body and the time.
std::string sign(const Key& key, std::string_view method, std::string_view target,
                 std::string_view body, int64_t time_ms);

// A query, decoded. Its failures throw kUsage.
class Parameters {
 public:
  explicit Parameters(std::string_view target);

  // Empty if it is absent.
  const std::string& text(std::string_view name) const;
  uint64_t number(std::string_view name, std::optional<uint64_t> otherwise = {}) const;
  bool has(std::string_view name) const { return values_.contains(name); }

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

// A read of part of one block.
struct BlockRequest {
  ObjectVersion object;
  uint64_t index = 0;
  Interval range;  // Within the block.

  std::string zone;  // Where the reader stands, if it knows.
  // How many copies the reader chose among. With 0, it is never sent to another.
  uint32_t copies = 0;
  bool rechecks = false;   // The last answer did not match its checksum.
  bool refetches = false;  // It did, but the reader knows better.
  // The ids of better nodes that the reader has found silent, so that this one need not wait too.
  std::vector<std::string> passed;

  // Only for nodes.
  std::string tenant;
  std::optional<uint32_t> level;  // See node/route.h.
  bool is_cached_only = false;
  bool is_ahead = false;  // For an intent.
  std::string via;
};

std::string target_of(const BlockRequest& request, std::string_view route = "/v1/blocks");
BlockRequest read_block_request(const Parameters& parameters);

// An object as the nodes name it, and back.
ObjectVersion version_of(const ObjectInfo& object, std::string place);
ObjectInfo info_of(const ObjectVersion& object);

// A key need not be UTF-8, so it is percent-encoded.
Json as_json(const ObjectInfo& object);
ObjectInfo read_object(const Field& field);
Json as_json(const StoredChecksums& checksums);
StoredChecksums read_checksums(const Field& field);

int status_of(Code code);
Json as_json(const Error& error);
// Of an answer that is not a success.
Error error_of(const Response& response);

}  // namespace headrace::cluster
