#include "net/rdma/sender.h"

#include "net/rdma/buffer.h"

namespace headrace::rdma {
namespace {

constexpr size_t kMostBusy = 64;
constexpr size_t kMostFull = 16;  // Idle ones that keep their memory.

}  // namespace

struct Sender::Transfer {
  enum State : std::uint8_t { kOpen, kAcknowledged, kAbandoned };

  std::string reader;
  std::span<char> memory;
  std::promise<Window> window;
  std::atomic<State> state{kOpen};
  // The driver's.
  std::optional<Region> region;
};

class Sender::Handle final : public Exposure {
 public:
  Handle(std::shared_ptr<Transfer> transfer, const Driver& driver)
      : transfer_(std::move(transfer)), driver_(driver) {}
  ~Handle() override {
    transfer_->state = outcome_;
    driver_.wake();
  }
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  void wait() { window_ = driver_.await(transfer_->window.get_future()); }
  const Window& window() const override { return window_; }
  void acknowledge() override { outcome_ = Transfer::kAcknowledged; }

 private:
  std::shared_ptr<Transfer> transfer_;
  const Driver& driver_;
  Window window_;
  Transfer::State outcome_ = Transfer::kAbandoned;
};

char* Sender::take_buffer(const std::string& reader) {
  const std::lock_guard lock(mutex_);
  if (busy_count_ == kMostBusy) return nullptr;
  Idle& idle = idle_[reader];
  if (idle.full.empty() && idle.emptied.empty()) idle.emptied.push_back(new_buffer().data());
  if (!idle.full.empty()) --full_count_;
  std::vector<char*>& from = idle.full.empty() ? idle.emptied : idle.full;
  char* buffer = from.back();
  from.pop_back();
  ++busy_count_;
  return buffer;
}

void Sender::give_back(const Transfer& transfer) {
  const bool is_reusable = transfer.state == Transfer::kAcknowledged;
  const std::lock_guard lock(mutex_);
  --busy_count_;
  Idle& idle = idle_[transfer.reader];
  if (is_reusable && full_count_ < kMostFull) {
    idle.full.push_back(transfer.memory.data());
    ++full_count_;
    return;
  }
  empty_buffer(transfer.memory.data());
  if (is_reusable) idle.emptied.push_back(transfer.memory.data());
}

bool Sender::advance(Transfer& transfer, std::unique_ptr<Endpoint>& endpoint) {
  if (transfer.region && transfer.state == Transfer::kOpen) return false;
  if (!transfer.region) {
    try {
      if (!endpoint) endpoint = Endpoint::open(driver_.setting());
      transfer.region = endpoint->expose(transfer.memory);
      transfer.window.set_value(transfer.region->window);
      return false;
    } catch (...) {
      transfer.window.set_exception(std::current_exception());
    }
  } else if (endpoint) {
    endpoint->close(*transfer.region);
  }
  give_back(transfer);
  return true;
}

std::unique_ptr<Exposure> Sender::expose(const std::string& reader, uint64_t bytes,
                                         const std::function<void(std::span<char>)>& fill) {
  char* buffer = bytes > kMostBytes || driver_.hangs() ? nullptr : take_buffer(reader);
  if (buffer == nullptr) return nullptr;
  const auto transfer = std::make_shared<Transfer>(reader, std::span(buffer, bytes));
  try {
    fill(transfer->memory);
  } catch (...) {
    give_back(*transfer);
    throw;
  }
  auto handle = std::make_unique<Handle>(transfer, driver_);
  driver_.post([this, transfer](auto& endpoint) { return advance(*transfer, endpoint); });
  handle->wait();
  return handle;
}

}  // namespace headrace::rdma
