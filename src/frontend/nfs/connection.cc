#include "frontend/nfs/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

namespace headrace::nfs {
namespace {

// One call of each connection is always taken, so none starves.
constexpr size_t kMostCallsOfOne = 16;
constexpr uint64_t kMostCalls = 256;
constexpr uint64_t kAllLargeRecordsBytes = 32 * kMiB;
// Beyond that, for records that lie whole in their sockets, which no slow client can hold for long.
constexpr uint64_t kReserveBytes = 16 * kMiB;
constexpr int kMovesPerTurn = 32;

// Clients connect again when they need to.
constexpr Duration kLongestIdle = std::chrono::minutes(6);
constexpr Duration kLongestStall = std::chrono::seconds(60);
constexpr Duration kLongestStallOfOthers = std::chrono::seconds(5);
constexpr Duration kBufferPause = std::chrono::milliseconds(5);

Moved send_file(int socket, FileRange& file) {
  auto offset = static_cast<off_t>(file.range.begin);
  const ssize_t count = ::sendfile(socket, file.descriptor, &offset, file.range.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return {.state = Moved::State::kNeedsWrite};
  if (count <= 0) return {.state = Moved::State::kFailed};
  file.range.begin += count;
  return {};
}

}  // namespace

Connection::Connection(Commons& commons, std::shared_ptr<EventLoop> loop, Socket socket,
                       const Peer& peer)
    : commons_(commons),
      loop_(std::move(loop)),
      socket_(std::move(socket)),
      watch_(std::make_unique<Watch>(*loop_, socket_.get())),
      peer_(peer),
      reader_(commons.small_records) {
  socket_.set(IPPROTO_TCP, TCP_NODELAY, 1);
  ++commons_.connections;
}

Connection::~Connection() {
  close();
  commons_.calls -= calls_;
}

void Connection::close() {
  if (!watch_) return;
  watch_.reset();
  socket_ = Socket();
  reader_.take();
  --commons_.connections;
}

bool Connection::is_over() const {
  if (!watch_ || (!outgoing_.empty() && since(wrote_at_) > kLongestStall)) return true;
  if (is_paused_ || want_ == Want::kBuffer) return false;
  if (!reader_.has_begun())
    return calls_ == 0 && since(std::max(read_at_, wrote_at_)) > kLongestIdle;
  const bool holds_others_up =
      reader_.is_large() && since(commons_.starved_at) < std::chrono::seconds(1);
  return since(read_at_) > kLongestStall ||
         (holds_others_up && since(enlarged_at_) > kLongestStallOfOthers);
}

EventLoop::Task Connection::later(void (Connection::*step)()) {
  return [weak = weak_from_this(), step] {
    if (const auto self = weak.lock(); self && self->watch_) (*self.*step)();
  };
}

bool Connection::may_start_call() const {
  return calls_ == 0 || (calls_ < kMostCallsOfOne && commons_.calls < kMostCalls);
}

void Connection::read() {
  try {
    for (int moves = 0; moves < kMovesPerTurn; ++moves) {
      if (!read_some()) return;
    }
    loop_->post(later(&Connection::read));
  } catch (const std::exception&) {
    close();  // It does not speak RPC.
  }
}

// False if it has arranged to be called again.
bool Connection::take_buffer() {
  const uint64_t held = commons_.large_records.held_bytes();
  if (held < kAllLargeRecordsBytes + (want_ == Want::kNothing ? 0 : kReserveBytes)) {
    if (std::exchange(want_, Want::kNothing) != Want::kNothing)
      socket_.set(SOL_SOCKET, SO_RCVLOWAT, 1);
    reader_.enlarge(commons_.large_records);
    enlarged_at_ = read_at_ = Clock::now();
    return true;
  }
  if (want_ == Want::kNothing) {
    want_ = Want::kRest;
    socket_.set(SOL_SOCKET, SO_RCVLOWAT, static_cast<int>(reader_.left_in_fragment()));
    watch_->when_readable(later(&Connection::read));
  } else {
    want_ = Want::kBuffer;
    commons_.starved_at = Clock::now();
    loop_->after(kBufferPause, later(&Connection::read));
  }
  return false;
}

// The same, or if it has closed.
bool Connection::read_some() {
  is_paused_ = !reader_.has_begun() && !may_start_call();
  if (is_paused_ || !watch_) return false;
  if (reader_.room().empty() && !take_buffer()) return false;
  const Moved moved = receive_from(socket_.get(), reader_.room(), 0);
  if (!moved.is_done()) {
    moved.must_wait() ? watch_->when_readable(later(&Connection::read)) : close();
    return false;
  }
  read_at_ = Clock::now();
  reader_.advance(moved.bytes);
  if (reader_.is_whole()) dispatch();
  return true;
}

void Connection::dispatch() {
  ++calls_;
  ++commons_.calls;
  commons_.service.handle(peer_, reader_.take(),
                          [loop = loop_, weak = weak_from_this()](RpcReply reply) {
                            loop->post([weak, reply = std::move(reply)]() mutable {
                              if (const auto self = weak.lock(); self && self->watch_)
                                self->queue(std::move(reply));
                            });
                          });
}

void Connection::queue(RpcReply reply) {
  const size_t padding = (4 - (reply.data.size() % 4)) % 4;
  reply.head.insert(0, mark_for(reply.head.size() + reply.data.size() + padding));
  outgoing_.push_back({std::move(reply), 0, padding});
  if (outgoing_.size() > 1) return;
  wrote_at_ = Clock::now();
  write();
}

Moved Connection::write_some(Outgoing& next) {
  const std::string_view head = std::string_view(next.reply.head).substr(next.sent);
  auto& [bytes, file] = next.reply.data;
  if (head.empty() && bytes.empty()) {
    if (file.range.size() > 0) return send_file(socket_.get(), file);
    const Moved moved = send_to(socket_.get(), {"\0\0\0", next.padding}, {}, 0);
    next.padding -= moved.bytes;
    return moved;
  }
  const Moved moved =
      send_to(socket_.get(), head, bytes, file.range.size() + next.padding > 0 ? MSG_MORE : 0);
  next.sent += std::min(moved.bytes, head.size());
  bytes.remove_prefix(moved.bytes - std::min(moved.bytes, head.size()));
  return moved;
}

void Connection::write() {
  while (!outgoing_.empty() && watch_) {
    Outgoing& next = outgoing_.front();
    if (const Moved moved = write_some(next); !moved.is_done()) {
      moved.must_wait() ? watch_->when_writable(later(&Connection::write)) : close();
      return;
    }
    wrote_at_ = Clock::now();
    if (next.sent < next.reply.head.size() || next.reply.data.size() + next.padding > 0) continue;
    outgoing_.pop_front();
    --calls_;
    --commons_.calls;
    if (std::exchange(is_paused_, false)) loop_->post(later(&Connection::read));
  }
}

}  // namespace headrace::nfs
