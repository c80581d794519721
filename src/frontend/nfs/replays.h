// A client that has had no reply sends its call again. One that changes something must not be
// carried out twice: a second REMOVE would fail, and a second truncation lose what came between.
#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "frontend/nfs/rpc.h"
#include "net/listener.h"

namespace headrace::nfs {

// The latest replies. Thread-safe.
class Replays {
 public:
  // It leaves out the port and the credential's stamp, which may differ the second time.
  using Key = std::tuple<std::array<uint8_t, 16>, uint32_t, uint64_t>;

  static Key key_of(const Peer& peer, const RpcCall& call);

  // True if the call is new. Either way `answer` gets the reply, now or at `finish`.
  bool begin(const Key& key, Answer answer);
  // Unless it `is_final`, the call will count as new again.
  void finish(const Key& key, const std::string& reply, bool is_final);

 private:
  struct Entry {
    std::string reply;  // Empty while it is under way.
    std::vector<Answer> waiting;
  };

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  std::deque<std::pair<Key, Clock::time_point>> finished_;
};

}  // namespace headrace::nfs
