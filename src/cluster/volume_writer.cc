#include "cluster/volume_writer.h"

#include "base/checksum.h"
#include "base/workers.h"
#include "cluster/volume_calls.h"

namespace headrace::cluster {
namespace {

constexpr unsigned kPartsAtOnce = 4;
constexpr Duration kLongestTidying = std::chrono::seconds(2);

std::string crc_of(std::string_view bytes) { return fmt::format("&crc32c={:08x}", crc32c(bytes)); }

class VolumeWriter final : public Writer {
 public:
  VolumeWriter(std::shared_ptr<Client> client, std::string key, IfExists if_exists)
      : client_(std::move(client)), key_(std::move(key)), if_exists_(if_exists) {}

  ~VolumeWriter() override {
    senders_.reset();
    if (upload_.empty()) return;
    try {
      const Interruptible whatever_the_caller_was_told([] {});
      const TimeLimit limit(kLongestTidying, "dropping a file");
      call_nodes(*client_, {"DELETE", upload_, key_});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it will expire.
    }
  }

  VolumeWriter(const VolumeWriter&) = delete;
  VolumeWriter& operator=(const VolumeWriter&) = delete;

  void expect_size(uint64_t bytes) override { expected_bytes_ = bytes; }

  void append(std::string_view bytes) override {
    advance([&] {
      while (!bytes.empty()) {
        if (part_.size() == kPartBytes) send_part();
        const std::string_view some = bytes.substr(0, kPartBytes - part_.size());
        part_.append(some);
        bytes.remove_prefix(some.size());
      }
    });
  }

  void commit() override {
    advance([this] {
      // Only an upload can tell its own earlier attempt from another writer's file.
      if (upload_.empty() && if_exists_ == IfExists::kReplace) {
        version_ =
            call_nodes(*client_, {"PUT", "files", key_, crc_of(part_), part_})["version"].text();
        return;
      }
      send_part();
      await_fewer_than(1);
      const std::string parameters =
          fmt::format("&size={}{}", sent_bytes_, if_exists_ == IfExists::kFail ? "&absent" : "");
      version_ = call_nodes(*client_, {"POST", upload_, key_, parameters})["version"].text();
      upload_.clear();
    });
    broken_ = std::make_exception_ptr(Error(Code::kUsage, "{}: is written already", key_));
  }

  std::string version() const override { return version_; }

 private:
  void advance(const std::function<void()>& step) {
    if (broken_) std::rethrow_exception(broken_);
    try {
      step();
    } catch (...) {
      broken_ = std::current_exception();
      throw;
    }
  }

  void await_fewer_than(unsigned parts) {
    std::unique_lock lock(mutex_);
    wait_interruptibly(changed_, lock, [&] { return failure_ || under_way_ < parts; });
    if (failure_) std::rethrow_exception(failure_);
  }

  void send_part() {
    if (upload_.empty()) {
      const Field answer =
          call_nodes(*client_, {"POST", "uploads", key_, fmt::format("&size={}", expected_bytes_)});
      upload_ = "uploads/" + percent_encode(answer["upload"].text());
    }
    await_fewer_than(kPartsAtOnce);
    const uint64_t offset = std::exchange(sent_bytes_, sent_bytes_ + part_.size());
    const std::lock_guard lock(mutex_);
    senders_->post(0, [this, offset, bytes = std::exchange(part_, {})] { send(offset, bytes); });
    ++under_way_;
    if (sent_bytes_ >= kPartBytes) part_.reserve(kPartBytes);
  }

  void send(uint64_t offset, std::string_view bytes) {
    std::exception_ptr failure;
    try {
      call_nodes(*client_,
                 {"PUT", upload_, key_, fmt::format("&offset={}{}", offset, crc_of(bytes)), bytes,
                  offset / kPartBytes});
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = failure;
    --under_way_;
    changed_.notify_all();
  }

  std::shared_ptr<Client> client_;
  std::string key_;
  IfExists if_exists_;
  uint64_t expected_bytes_ = 0;
  std::string upload_;  // Its route, while it is open.
  std::string part_;
  uint64_t sent_bytes_ = 0;
  std::string version_;
  std::exception_ptr broken_;

  std::mutex mutex_;
  std::condition_variable changed_;
  unsigned under_way_ = 0;
  std::exception_ptr failure_;  // Of a part.
  std::unique_ptr<Workers> senders_ = std::make_unique<Workers>(kPartsAtOnce);
};

}  // namespace

std::unique_ptr<Writer> make_volume_writer(std::shared_ptr<Client> client, std::string key,
                                           IfExists if_exists) {
  return std::make_unique<VolumeWriter>(std::move(client), std::move(key), if_exists);
}

}  // namespace headrace::cluster
