// Signed requests to nodes, and the memory of which ones have failed, which the whole process
// shares.
#pragma once

#include "cluster/wire.h"
#include "net/direct_client.h"

namespace headrace::cluster {

// Thread-safe.
class Caller {
 public:
  Caller(Key key, const std::string& ca_file);

  // A node may wait long for its origin, so one that is silent is asked whether it lives, and is
  // waited for while it does.
  Response send(const Url& node, Request request);
  // Bytes that fail their checksum twice are a failure of the node.
  Response read(const Url& node, const BlockRequest& block, std::span<char> into);

  // Whether it has lately failed. Now and then one caller is told that it has not, and so tries it.
  static bool is_down(const Url& node);
  // The same, for one who will not try it.
  static bool is_resting(const Url& node);
  // Whether it rests, and its failure took a wait to find.
  static bool is_silent(const Url& node);

 private:
  bool is_alive(const Url& node, Clock::time_point asked_at);

  Key key_;
  DirectClient client_;
};

}  // namespace headrace::cluster
