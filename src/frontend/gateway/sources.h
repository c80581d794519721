// Files' bytes on their way out, in pieces that a server sends as they are.
//
// An object in a local pool is verified when it is first wanted, and then sent from its file for as
// long as that is unchanged, up to a minute. Those of a remote pool come through the caches.
#pragma once

#include <unordered_map>

#include "frontend/front.h"
#include "frontend/gateway/volumes.h"
#include "net/http_server.h"
#include "volume/snapshot.h"

namespace headrace::gateway {

// One version of one file. It stays readable when the file is replaced or removed.
class Source;

// Thread-safe.
class Sources {
 public:
  explicit Sources(const FrontSettings& settings);
  ~Sources();
  Sources(const Sources&) = delete;
  Sources& operator=(const Sources&) = delete;

  // In the transaction that has read the inode. One that is large or remote is kept for a few
  // seconds, so that requests for its ranges share its extents and its read-ahead.
  std::shared_ptr<Source> open(const Open& volume, volume::Scope& scope, const volume::Inode& file);
  // Whether all its bytes have come with its rows, so that reading them does not wait.
  static bool is_in_memory(const Source& source);
  // Drops those that are kept, so that the volume can be closed.
  void forget(const std::string& volume);

  // These two wait, and must not be called in a transaction. They throw what a reader does.
  // The first bytes of a range in the file: at least one.
  ReplyPiece piece(Source& source, Interval range);
  void read(Source& source, uint64_t offset, std::span<char> out);

 private:
  using Key = std::tuple<int64_t, volume::Id, uint64_t>;  // A volume, an inode and its version.
  struct Kept {
    std::shared_ptr<Source> source;
    Clock::time_point used_at;
  };

  std::optional<FileRange> verified_file(const volume::Pool& pool, const volume::Extent& extent);
  bool is_verified(uint64_t block);
  void drop_kept(const std::function<bool(const Kept&)>& must_go);
  Duration sweep();

  Front front_;
  BufferPool buffers_{8 * kMiB};
  std::mutex mutex_;
  std::map<Key, Kept> kept_;
  uint64_t kept_extents_ = 0;
  std::unordered_map<uint64_t, Clock::time_point> verified_;  // By a hash of the block's identity.
  Ticker sweeper_;
};

}  // namespace headrace::gateway
