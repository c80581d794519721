// One client's TCP connection. Its calls run side by side, and are answered as they finish.
#pragma once

#include <atomic>
#include <deque>

#include "frontend/nfs/service.h"
#include "net/event_loop.h"

namespace headrace::nfs {

// What a server's connections share.
struct Commons {
  Service service;
  BufferPool small_records{kMiB};
  BufferPool large_records{8 * kMiB};
  std::atomic<uint64_t> calls{0};  // Read, and not yet answered to the end.
  std::atomic<uint64_t> connections{0};
  std::atomic<Clock::time_point> starved_at;  // When one last waited for a large buffer.
};

// Only its loop's thread may call it. Dropping it closes it.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Commons& commons, std::shared_ptr<EventLoop> loop, Socket socket, const Peer& peer);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  void start() { read(); }
  // It has ended, or has made no progress for too long.
  bool is_over() const;

 private:
  // For a large record, when buffers are short.
  enum class Want : std::uint8_t { kNothing, kRest, kBuffer };

  struct Outgoing {
    RpcReply reply;
    size_t sent = 0;  // Of the head.
    size_t padding = 0;
  };

  EventLoop::Task later(void (Connection::*step)());
  void read();
  bool read_some();
  bool take_buffer();
  bool may_start_call() const;
  void dispatch();
  void queue(RpcReply reply);
  void write();
  Moved write_some(Outgoing& next);
  void close();

  Commons& commons_;
  std::shared_ptr<EventLoop> loop_;
  Socket socket_;
  std::unique_ptr<Watch> watch_;
  Peer peer_;
  RecordReader reader_;
  size_t calls_ = 0;
  bool is_paused_ = false;  // Until one of its calls ends.
  Want want_ = Want::kNothing;
  std::deque<Outgoing> outgoing_;
  Clock::time_point read_at_ = Clock::now();
  Clock::time_point enlarged_at_;
  Clock::time_point wrote_at_ = Clock::now();
};

}  // namespace headrace::nfs
