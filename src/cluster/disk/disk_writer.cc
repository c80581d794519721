#include "cluster/disk/disk_writer.h"

#include "base/checksum.h"
#include "base/process.h"
#include "base/text.h"

namespace headrace::cluster {
namespace {

constexpr Duration kLongestAbort = std::chrono::seconds(1);

class DiskWriter final : public Writer {
 public:
  DiskWriter(std::shared_ptr<DiskLink> link, std::string key, IfExists if_exists)
      : link_(std::move(link)), key_(std::move(key)), if_exists_(if_exists) {}

  ~DiskWriter() override {
    if (!is_open_at_node_) return;
    try {
      // The thread may have been interrupted already.
      const Interruptible whatever_the_caller_was_told([] {});
      const TimeLimit limit(kLongestAbort, "dropping the write");
      link_->send(
          {.method = "DELETE", .route = "object", .key = key_, .parameters = "&write=" + id_});
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the node drops it in time.
    }
  }
  DiskWriter(const DiskWriter&) = delete;
  DiskWriter& operator=(const DiskWriter&) = delete;

  void expect_size(uint64_t bytes) override { filling_.reserve(std::min(bytes, kDiskPartBytes)); }

  void append(std::string_view bytes) override {
    // A full part waits for one more byte, since it may be the last.
    while (filling_.size() + bytes.size() > kDiskPartBytes) {
      const std::string_view taken = bytes.substr(0, kDiskPartBytes - filling_.size());
      send(filling_.empty() ? taken : filling_.append(taken), false);
      filling_.clear();
      bytes.remove_prefix(taken.size());
    }
    filling_.append(bytes);
  }

  void commit() override {
    finish_with(filling_);
    std::string().swap(filling_);
  }

  std::string version() const override { return version_; }

  void finish_with(std::string_view rest) {
    for (; rest.size() > kDiskPartBytes; rest.remove_prefix(kDiskPartBytes))
      send(rest.substr(0, kDiskPartBytes), false);
    version_ = send(rest, true)["version"].text();
    is_open_at_node_ = false;
  }

 private:
  Field send(std::string_view part, bool is_last) {
    // After a failure some bytes are missing, and a caller that goes on must not publish the rest.
    if (std::exchange(has_failed_, true))
      throw Error(Code::kIo, "{}: cannot write: an earlier write failed", printable(key_));
    if (!is_last) is_open_at_node_ = true;
    Field answer =
        link_->ask({.method = "PUT",
                    .route = "object",
                    .key = key_,
                    .action = "write",
                    .parameters = fmt::format("&write={}&offset={}&crc32c={}{}{}", id_, sent_bytes_,
                                              format_crc(crc32c(part)), is_last ? "" : "&more",
                                              if_exists_ == IfExists::kFail ? "&absent" : ""),
                    .body = part});
    sent_bytes_ += part.size();
    has_failed_ = false;
    return answer;
  }

  std::shared_ptr<DiskLink> link_;
  std::string key_;
  IfExists if_exists_;
  std::string id_ = random_id();
  std::string filling_;
  uint64_t sent_bytes_ = 0;
  std::string version_;
  bool is_open_at_node_ = false;
  bool has_failed_ = false;
};

}  // namespace

std::unique_ptr<Writer> make_disk_writer(std::shared_ptr<DiskLink> link, std::string key,
                                         IfExists if_exists) {
  return std::make_unique<DiskWriter>(std::move(link), std::move(key), if_exists);
}

void put_on_disk(std::shared_ptr<DiskLink> link, std::string key, std::string_view bytes) {
  DiskWriter(std::move(link), std::move(key), IfExists::kReplace).finish_with(bytes);
}

}  // namespace headrace::cluster
