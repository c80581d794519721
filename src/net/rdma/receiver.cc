#include "net/rdma/receiver.h"

#include <cstring>

#include "net/rdma/buffer.h"

namespace headrace::rdma {
namespace {

constexpr size_t kMostBusy = 32;

}  // namespace

// Whichever of the caller and the driver is last to let go returns the buffer.
struct Receiver::Transfer {
  Transfer(Receiver& owner, Window window)
      : receiver(owner), from(std::move(window)), buffer(owner.take_buffer()) {}
  ~Transfer() { receiver.give_back(buffer, !opening || reading.has_ended); }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  Receiver& receiver;
  Window from;
  char* buffer;
  std::promise<void> done;
  // The driver's.
  std::optional<Clock::time_point> tried_at;
  std::optional<uint64_t> opening;  // Of the endpoint that it was started on.
  Reading reading;
};

char* Receiver::take_buffer() {
  const TimeLimit limit(2 * driver_.patience(), "libfabric");
  std::unique_lock lock(mutex_);
  wait_interruptibly(returned_, lock, [this] { return busy_count_ < kMostBusy; });
  if (idle_.empty()) idle_.push_back(new_buffer().data());
  char* buffer = idle_.back();
  idle_.pop_back();
  ++busy_count_;
  return buffer;
}

void Receiver::give_back(char* buffer, bool is_reusable) {
  if (!is_reusable) empty_buffer(buffer);
  const std::lock_guard lock(mutex_);
  if (is_reusable) idle_.push_back(buffer);
  --busy_count_;
  returned_.notify_one();
}

bool Receiver::try_to_finish(Transfer& transfer, std::unique_ptr<Endpoint>& endpoint) {
  if (transfer.reading.has_ended) {
    if (transfer.reading.failure.empty()) return true;
    throw Error(Code::kIo, "the read failed: {}", transfer.reading.failure);
  }
  if (transfer.opening && (!endpoint || transfer.opening != openings_))
    throw Error(Code::kIo, "the read was given up with another");
  if (transfer.tried_at && since(*transfer.tried_at) > driver_.patience()) {
    // A read cannot be cancelled, and `shm` ends no later one before it.
    if (transfer.opening) endpoint.reset();
    throw Error(Code::kIo, "the peer does not answer");
  }
  if (transfer.opening) return false;
  if (!endpoint) {
    regions_.clear();
    ++openings_;
    endpoint = Endpoint::open(driver_.setting());
  }
  if (!regions_.contains(transfer.buffer))
    regions_[transfer.buffer] = endpoint->add_local({transfer.buffer, kMostBytes});
  if (!transfer.tried_at) transfer.tried_at = Clock::now();
  if (endpoint->start_read(transfer.from, regions_[transfer.buffer], transfer.reading))
    transfer.opening = openings_;
  return false;
}

bool Receiver::advance(Transfer& transfer, std::unique_ptr<Endpoint>& endpoint) {
  try {
    if (!try_to_finish(transfer, endpoint)) return false;
    transfer.done.set_value();
  } catch (...) {
    transfer.done.set_exception(std::current_exception());
  }
  return true;
}

void Receiver::pull(const Window& from, std::span<char> into) {
  if (driver_.hangs()) throw Error(Code::kIo, "libfabric hangs");
  const auto transfer = std::make_shared<Transfer>(*this, from);
  std::future<void> done = transfer->done.get_future();
  driver_.post([this, transfer](auto& endpoint) { return advance(*transfer, endpoint); });
  driver_.await(std::move(done));
  std::memcpy(into.data(), transfer->buffer, into.size());
}

}  // namespace headrace::rdma
