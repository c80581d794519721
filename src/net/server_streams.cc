// The part of a connection that moves bodies in pieces. Nothing is read before the handler asks, or
// made before the client has taken what came before, so neither waits in a thread.
#include "net/server_connection.h"

namespace headrace {
namespace {

constexpr size_t kPieceBytes = 512 * kKiB;
// For when handlers hold many pieces. It has room for a chunk's longest header.
constexpr size_t kSmallPieceBytes = 32 * kKiB;
constexpr uint64_t kCrowdedBytes = 16 * kMiB;

}  // namespace

ReadBody ServerConnection::body_reader() {
  return [weak = weak_from_this(), loop = lane_.loop(),
          request = answered_](std::function<void(Received)> take) {
    loop->post([weak, request, take = std::move(take)]() mutable {
      const auto self = weak.lock();
      if (!self || self->answered_ != request || self->phase_ != Phase::kHandling) {
        take({});
        return;
      }
      self->taker_ = std::move(take);
      const bool must_invite = std::exchange(self->owes_continue_, false);
      if (must_invite) self->writer_.emplace();
      self->enter(must_invite ? Phase::kContinue : Phase::kStreaming);
      self->advance();
    });
  };
}

void ServerConnection::hand_over(Received received) {
  if (const auto take = std::exchange(taker_, nullptr)) take(std::move(received));
}

// It hands over whatever has come, so that a slow client holds no buffer while it is waited for.
bool ServerConnection::stream() {
  const size_t size =
      std::max(server_.buffers.held_bytes() < kCrowdedBytes ? kPieceBytes : kSmallPieceBytes,
               server_.options.most_header_bytes);
  const Buffer buffer = server_.buffers.acquire(size);
  size_t count = 0;
  Moved moved;
  for (size_t reads = 0; reader_.has_body() && moved.is_done() && reads < size / kKiB; ++reads) {
    const std::span<char> room(buffer.get() + count, size - count);
    if (room.size() < server_.options.most_header_bytes) break;
    const size_t decoded = reader_.stream_to(room);
    count += decoded;
    if (decoded > 0 || !reader_.has_body()) continue;
    const uint64_t plain = reader_.plain_bytes();
    const std::span<char> into = room.first(plain > 0 ? std::min(plain, room.size()) : room.size());
    moved = tls_ ? tls_->read(into) : receive_from(socket_, into, 0);
    if (plain > 0) {
      reader_.skip(moved.bytes);
      count += moved.bytes;
    } else {
      reader_.add({into.data(), moved.bytes});
    }
  }
  if (count == 0 && reader_.has_body()) return proceed_after(moved);
  enter(Phase::kHandling);
  hand_over({reader_.has_body() ? Received::State::kMore : Received::State::kLast,
             {buffer.get(), count},
             buffer});
  return false;
}

void ServerConnection::ask_for_piece() {
  enter(Phase::kProducing);
  if (!writer_) return;
  writer_->ask([weak = weak_from_this(), loop = lane_.loop()](ReplyPiece piece) {
    loop->post([weak, piece = std::move(piece)]() mutable {
      const auto self = weak.lock();
      if (!self || self->phase_ != Phase::kProducing || !self->writer_) return;
      if (!self->writer_->add(std::move(piece))) {
        self->close();
        return;
      }
      self->enter(Phase::kReply);
      self->advance();
    });
  });
}

}  // namespace headrace
