#include "store/s3/writer.h"

#include <algorithm>

#include "base/text.h"
#include "base/workers.h"
#include "store/s3/upload.h"

namespace headrace::s3 {
namespace {

constexpr uint64_t kSmallestPartBytes = 5 * kMiB;
constexpr uint64_t kFirstPartBytes = 8 * kMiB;
constexpr uint64_t kLargestPartBytes = 5 * kGiB;
constexpr size_t kPartsPerDoubling = 1000;
constexpr unsigned kPartsAtOnce = 8;
constexpr uint64_t kBudgetBytes = 256 * kMiB;

// A part that is sent in the background, counted against the process's budget while it lives.
class Parcel {
 public:
  // Takes `bytes`, unless the budget has no room. Nobody waits for room: one thread may hold many
  // writers, and would wait for itself.
  static std::shared_ptr<Parcel> take(std::string& bytes) {
    uint64_t held = held_bytes();
    do {
      if (held > 0 && held + bytes.size() > kBudgetBytes) return nullptr;
    } while (!held_bytes().compare_exchange_weak(held, held + bytes.size()));
    return std::make_shared<Parcel>(std::exchange(bytes, {}));
  }

  explicit Parcel(std::string bytes) : bytes_(std::move(bytes)) {}
  ~Parcel() { held_bytes() -= bytes_.size(); }
  Parcel(const Parcel&) = delete;
  Parcel& operator=(const Parcel&) = delete;

  std::string_view bytes() const { return bytes_; }

 private:
  static std::atomic<uint64_t>& held_bytes() {
    static std::atomic<uint64_t> bytes{0};
    return bytes;
  }

  std::string bytes_;
};

class ObjectWriter final : public Writer {
 public:
  ObjectWriter(std::shared_ptr<Bucket> bucket, std::string key, IfExists if_exists,
               std::string storage_class)
      : upload_(std::move(bucket), std::move(key), if_exists, std::move(storage_class)) {}

  void expect_size(uint64_t bytes) override {
    if (bytes > kMostParts * kLargestPartBytes) throw too_large();
    expected_bytes_ = bytes;
    filling_.reserve(std::min(bytes, part_bytes(0, bytes)));
  }

  void append(std::string_view bytes) override {
    failing_for_good([&] {
      while (!bytes.empty()) {
        // A full part waits for one more byte, since it may be the whole object.
        if (filling_.size() >= part_bytes(sent_, expected_bytes_)) send_part(false);
        const uint64_t size = part_bytes(sent_, expected_bytes_);
        const size_t count = std::min(bytes.size(), size - filling_.size());
        // Growing by doubling could take twice the part's size.
        if (sent_ > 0 || filling_.size() + count > size / 4) filling_.reserve(size);
        filling_.append(bytes.substr(0, count));
        bytes.remove_prefix(count);
      }
    });
  }

  void commit() override {
    failing_for_good([this] {
      if (sent_ == 0) {
        upload_.put(filling_);
        return;
      }
      send_part(true);
      wait_until_running(0);
      upload_.complete(parts_);
    });
    std::string().swap(filling_);
  }

  std::string version() const override { return upload_.version(); }

 private:
  Error too_large() const {
    return {Code::kUnsupported, "{}: cannot write: it needs more than the {} parts of S3",
            upload_.key(), format_count(kMostParts)};
  }

  // After a failure some bytes are missing, and a caller that goes on must not publish the rest.
  template <typename Action>
  void failing_for_good(const Action& action) {
    if (std::exchange(has_failed_, true)) {
      throw Error(Code::kIo, "{}: cannot write: an earlier write failed", upload_.key());
    }
    action();
    has_failed_ = false;
  }

  void send_part(bool is_last) {
    if (sent_ == kMostParts) throw too_large();
    if (sent_ == 0) upload_.begin();
    wait_until_running(kPartsAtOnce - 1);
    const size_t number = ++sent_;
    const std::shared_ptr<Parcel> parcel = is_last ? nullptr : Parcel::take(filling_);
    if (!parcel) {
      record(number, upload_.send_part(number, filling_));
      filling_.clear();
      return;
    }
    const std::lock_guard lock(mutex_);
    workers_.post(0, [this, number, parcel] { send_in_background(number, parcel->bytes()); });
    ++running_;
  }

  void send_in_background(size_t number, std::string_view bytes) {
    std::exception_ptr failure;
    try {
      record(number, upload_.send_part(number, bytes));
    } catch (...) {
      failure = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    if (!failure_) failure_ = failure;
    --running_;
    changed_.notify_one();
  }

  void record(size_t number, Part part) {
    const std::lock_guard lock(mutex_);
    parts_.resize(std::max(parts_.size(), number));
    parts_[number - 1] = std::move(part);
  }

  void wait_until_running(unsigned most) {
    std::unique_lock lock(mutex_);
    wait_interruptibly(changed_, lock, [&] { return failure_ || running_ <= most; });
    if (failure_) std::rethrow_exception(failure_);
  }

  Upload upload_;
  uint64_t expected_bytes_ = 0;
  std::string filling_;
  size_t sent_ = 0;
  bool has_failed_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Part> parts_;
  unsigned running_ = 0;
  std::exception_ptr failure_;
  Workers workers_{kPartsAtOnce};  // Last, so that the parts stop before the upload is aborted.
};

class ObjectPartWriter final : public PartWriter {
 public:
  ObjectPartWriter(std::shared_ptr<Bucket> bucket, std::string key, Parts parts)
      : upload_(std::move(bucket), std::move(key), IfExists::kReplace), parts_(parts.count()) {
    upload_.begin();
  }

  void write(size_t part, std::string_view bytes) override {
    parts_.at(part) = upload_.send_part(part + 1, bytes);
  }

  void commit() override { upload_.complete(parts_); }

 private:
  Upload upload_;
  std::vector<Part> parts_;
};

}  // namespace

bool can_send(Parts parts) {
  return parts.count() > 1 && parts.count() <= kMostParts &&
         parts.part_bytes >= kSmallestPartBytes && parts.part_bytes <= kLargestPartBytes;
}

std::unique_ptr<PartWriter> make_part_writer(std::shared_ptr<Bucket> bucket, std::string key,
                                             Parts parts) {
  return std::make_unique<ObjectPartWriter>(std::move(bucket), std::move(key), parts);
}

uint64_t part_bytes(size_t sent, uint64_t expected_bytes) {
  // Parts are equal for as long as the advice holds, since R2 takes no others. A tenth of the parts
  // is kept for an object that proves larger.
  constexpr size_t kPlannedParts = kMostParts - kPartsPerDoubling;
  const uint64_t first =
      std::clamp(divide_up(divide_up(expected_bytes, kPlannedParts), kMiB) * kMiB, kFirstPartBytes,
                 kLargestPartBytes);
  if (sent < divide_up(expected_bytes, first)) return first;
  return std::min(first << (sent / kPartsPerDoubling), kLargestPartBytes);
}

std::unique_ptr<Writer> make_writer(std::shared_ptr<Bucket> bucket, std::string key,
                                    IfExists if_exists, std::string storage_class) {
  return std::make_unique<ObjectWriter>(std::move(bucket), std::move(key), if_exists,
                                        std::move(storage_class));
}

}  // namespace headrace::s3
