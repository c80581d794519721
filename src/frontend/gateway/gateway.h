// What the protocols of one node share. None of it is state that a client relies on, so any gateway
// of a catalog may take a client's next request.
#pragma once

#include <shared_mutex>

#include "base/fair_workers.h"
#include "frontend/gateway/caller.h"
#include "frontend/gateway/sources.h"
#include "node/site.h"

namespace headrace::node {
class Node;
}

namespace headrace::gateway {

inline constexpr Duration kLongestTask = std::chrono::seconds(100);

// Reads never wait behind writes, which may be waiting for a pool.
enum class Work : std::uint8_t { kRead, kWrite };

// Takes a request's body. Its calls come one at a time, on the gateway's threads, and may wait.
// It is dropped on one of them too.
class BodySink {
 public:
  virtual ~BodySink() = default;

  virtual void take(std::string_view bytes) = 0;
  // The next bytes have yet to arrive.
  virtual void pause() {}
  virtual void finish() = 0;
  // The last call, if one of those has thrown, or with a CutOff. It must not throw.
  virtual void fail(std::exception_ptr failure) = 0;
};

class CutOff : public Error {
 public:
  CutOff() : Error(Code::kIo, "the body ended early") {}
};

// Thread-safe. The servers must be stopped before it is dropped, which interrupts what is under
// way.
class Gateway {
 public:
  // `pools` opens the pools of volumes and attached files.
  Gateway(node::Node& node, const Opener& pools);

  std::shared_ptr<const node::Snapshot> snapshot() const { return site_.snapshot(); }
  const node::GatewayOptions& options() const { return site_.options.gateways; }
  node::Counters& counters() const { return site_.counters; }
  Volumes& volumes() { return volumes_; }
  Sources& sources() { return sources_; }

  Caller caller_for(std::shared_ptr<const node::Snapshot> known,
                    std::shared_ptr<const node::Tenant> tenant) const;
  bool has_tls() const { return !site_.options.server.certificate_file.empty(); }
  const std::string& zone() const { return site_.self.zone; }
  // Whether the node has no key, and serves only loopback.
  bool is_open(const node::Snapshot& known) const;
  // Whether the request needs no key then: it does not come from a web page.
  bool is_open_to(const node::Snapshot& known, const Incoming& request) const;

  // No owner, such as a tenant, can take all the threads. `task` must not throw. Its waits end
  // after kLongestTask, or when the gateway is dropped.
  void post(Work work, const std::string& owner, std::function<void()> task);

  // Call it on one of the gateway's threads. It takes the body from the request.
  void receive(Incoming& request, const std::string& owner, std::shared_ptr<BodySink> sink);

  // Makes a range of the source the reply's body. The first piece is read now, and may throw.
  void send(Reply& reply, const std::string& owner, std::shared_ptr<Source> source, Interval range);

  // Interrupts what is under way and waits for it. Nothing that is posted afterwards runs.
  void stop();

 private:
  struct Pump;

  void pump(const std::shared_ptr<Pump>& pump, const Received& received);

  const node::Node& node_;
  node::Site& site_;
  Volumes volumes_;
  Sources sources_;
  std::shared_mutex stopping_;
  std::unique_ptr<FairWorkers> readers_;
  std::unique_ptr<FairWorkers> writers_;
};

}  // namespace headrace::gateway
