#include "store/s3/reader.h"

#include "base/workers.h"
#include "net/retry.h"
#include "store/s3/encoding.h"

namespace headrace::s3 {
namespace {

constexpr uint64_t kPartBytes = 8 * kMiB;
constexpr unsigned kPartsAtOnce = 8;

class ObjectReader final : public Reader {
 public:
  ObjectReader(std::shared_ptr<Bucket> bucket, ObjectInfo info, std::string_view version_id)
      : bucket_(std::move(bucket)), info_(std::move(info)) {
    remember(version_id);
  }

  const ObjectInfo& info() const override { return info_; }
  bool is_remote() const override { return true; }

  void read(uint64_t offset, std::span<char> out) const override {
    if (offset > info_.size || out.size() > info_.size - offset) {
      throw Error(Code::kCorrupt, "{}: has {} bytes, and {} are wanted from byte {}", info_.key,
                  info_.size, out.size(), offset);
    }
    parallel_for(divide_up(out.size(), kPartBytes), kPartsAtOnce, [&](size_t part) {
      const uint64_t start = part * kPartBytes;
      read_part(offset + start, out.subspan(start, std::min(kPartBytes, out.size() - start)));
    });
  }

 private:
  void read_part(uint64_t offset, std::span<char> out) const {
    const std::string range = fmt::format("{}-{}", offset, offset + out.size() - 1);
    Call call{.key = info_.key,
              .action = "read",
              .headers = {{"range", "bytes=" + range}},
              .into = out,
              .is_hedged = true};
    if (!info_.version.empty()) call.headers["if-match"] = '"' + info_.version + '"';
    std::optional<Retry> retry;
    while (true) {
      const Answer answer = send(call);
      if (!answer.succeeded()) throw bucket_->error(call, answer);
      const bool is_whole = answer.status == 200 && out.size() == info_.size;
      if (answer.received > out.size() ||
          (!is_whole &&
           answer.header("content-range") != fmt::format("bytes {}/{}", range, info_.size))) {
        throw Error(Code::kIo, "{}: cannot read: the server does not give the range asked for",
                    info_.key)
            .with_hint("it, or a proxy before it, must honour the Range header");
      }
      remember(answer.header("x-amz-version-id"));
      if (answer.received == out.size()) return;
      if (!retry) retry.emplace(bucket_->client(), info_.key, "read");
      retry->wait(answer, "the answer is cut short");
    }
  }

  // The id is a last resort, since asking by it takes a permission of its own.
  Answer send(Call& call) const {
    if (!is_replaced_) {
      Answer answer = bucket_->send(call);
      if (!shows_change(answer)) return answer;
    }
    if (const std::string id = version_id(); !id.empty()) {
      is_replaced_ = true;
      call.query["versionId"] = id;
      Answer answer = bucket_->send(call);
      if (!shows_change(answer) && !answer.is_denied()) return answer;
    }
    throw Error(Code::kChanged, "{}: was replaced or removed while it was being read", info_.key);
  }

  // A server may ignore If-Match, so its answer is checked too.
  bool shows_change(const Answer& answer) const {
    if (!answer.ok()) return answer.status == 412 || answer.status == 416 || answer.is_absent();
    const std::string_view range = answer.header("content-range");
    const auto size = parse_number(answer.status == 206 ? range.substr(range.rfind('/') + 1)
                                                        : answer.header("content-length"));
    const std::string_view etag = answer.header("etag");
    return size.value_or(info_.size) != info_.size ||
           (!etag.empty() && !info_.version.empty() && bare_etag(etag) != info_.version);
  }

  void remember(std::string_view version_id) const {
    if (version_id.empty()) return;
    const std::lock_guard lock(mutex_);
    if (version_id_.empty()) version_id_ = version_id;
  }

  std::string version_id() const {
    const std::lock_guard lock(mutex_);
    return version_id_;
  }

  std::shared_ptr<Bucket> bucket_;
  ObjectInfo info_;
  mutable std::atomic<bool> is_replaced_{false};
  mutable std::mutex mutex_;
  mutable std::string version_id_;
};

}  // namespace

std::shared_ptr<Reader> make_reader(std::shared_ptr<Bucket> bucket, ObjectInfo info,
                                    std::string_view version_id) {
  return std::make_shared<ObjectReader>(std::move(bucket), std::move(info), version_id);
}

}  // namespace headrace::s3
