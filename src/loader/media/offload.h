// The nodes that may decode for this rank, and what each has been measured to cost.
#pragma once

#include <map>

#include "base/ticker.h"
#include "cluster/client.h"
#include "loader/media/decoding.h"

namespace headrace {

// Thread-safe. Only `send` waits.
class Offload {
 public:
  struct Node;
  struct Offer {
    std::shared_ptr<Node> node;
    double own_seconds = 0;  // Of decoding it here.
    double seconds = 0;      // Until the result is expected.
    double delay = 0;        // The part of that which is not known work.
  };

  // Null unless nodes serve one of the sources.
  static std::unique_ptr<Offload> make(
      const std::vector<std::shared_ptr<const MediaSource>>& sources);
  Offload(std::shared_ptr<cluster::Client> client,
          std::vector<std::shared_ptr<const MediaSource>> sources);

  // Whether any node is taking work, and whether one would take more now.
  bool is_open() const;
  bool has_room() const;
  // The bytes that the network carries beyond those that it would for decoding here.
  static double extra_bytes(const Decoding& work);
  // None if no node would take it, or if the network would take longer than `own_seconds`.
  std::optional<Offer> offer(const Decoding& work, double own_seconds) const;

  // `send` must follow.
  void accept(const Offer& offer);
  // The verified result, and the node's time for it. None if it declined or failed.
  std::optional<std::pair<std::string, Duration>> send(const Offer& offer, const Decoding& work,
                                                       Duration within);

 private:
  Duration find_nodes();
  void learn(const Offer& offer, const Decoding& work, const Response& response,
             Clock::time_point sent_at);
  double seconds_for(double bytes) const {
    return moved_bytes_ > 0 ? bytes * moving_seconds_ / moved_bytes_ : 0;
  }

  std::shared_ptr<cluster::Client> client_;
  std::vector<std::shared_ptr<const MediaSource>> sources_;

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Node>> nodes_;  // By id.
  std::map<const MediaSource*, std::vector<std::shared_ptr<Node>>> by_source_;
  // Of the recent results. Transfers that overlap count their time once.
  double moved_bytes_ = 0;
  double moving_seconds_ = 0;
  Clock::time_point moved_at_;
  Clock::time_point sent_at_;
  std::optional<Ticker> finder_;
};

}  // namespace headrace
