#include "frontend/s3/document_sink.h"

#include <algorithm>

#include "frontend/s3/payload.h"

namespace headrace::s3_gateway {
namespace {

// Room for 10,000 parts with their checksums.
constexpr uint64_t kLargestDocumentBytes = 4 * kMiB;
constexpr uint64_t kAllDocumentsBytes = 48 * kMiB;
// What a tag takes once it is parsed.
constexpr uint64_t kTagBytes = 64;
constexpr uint64_t kSmallDocumentBytes = 8 * kKiB;

// The memory of the large documents that are under way. One tenant gets half of it.
class DocumentRoom {
 public:
  DocumentRoom(const DocumentRoom&) = delete;
  DocumentRoom& operator=(const DocumentRoom&) = delete;
  explicit DocumentRoom(std::string owner) : owner_(std::move(owner)) {}
  ~DocumentRoom() {
    if (held_ == 0) return;
    const std::lock_guard lock(mutex);
    all_bytes -= held_;
    by_owner[owner_] -= held_;
    if (by_owner[owner_] == 0) by_owner.erase(owner_);
  }

  void add(std::string_view text) {
    needed_ += text.size() + (kTagBytes * std::ranges::count(text, '<'));
    if (needed_ <= 2 * kSmallDocumentBytes) return;
    const std::lock_guard lock(mutex);
    const uint64_t more = needed_ - std::exchange(held_, needed_);
    all_bytes += more;
    by_owner[owner_] += more;
    if (by_owner[owner_] <= kAllDocumentsBytes / 2 && all_bytes <= kAllDocumentsBytes) return;
    if (needed_ > kAllDocumentsBytes / 2) throw malformed_xml();
    throw Fault(503, "SlowDown", "The gateway has no room for this body now.");
  }

 private:
  static inline std::mutex mutex;
  static inline uint64_t all_bytes = 0;
  static inline std::map<std::string, uint64_t> by_owner;

  std::string owner_;
  uint64_t needed_ = 0;
  uint64_t held_ = 0;
};

class DocumentSink final : public gateway::BodySink {
 public:
  DocumentSink(SharedCall call, Operation operation)
      : call_(std::move(call)),
        operation_(std::move(operation)),
        payload_(headers_of_body(*call_), call_->chain, std::nullopt,
                 call_->caller.has_business_in(call_->target.bucket) ? kLargestDocumentBytes
                                                                     : kSmallDocumentBytes),
        room_(call_->owner()) {}

  void take(std::string_view bytes) override {
    payload_.add(bytes, [this](std::string_view decoded) {
      room_.add(decoded);
      call_->body += decoded;
    });
  }
  void finish() override {
    payload_.finish();
    call_->answer(operation_(*call_));
  }
  void fail(std::exception_ptr failure) override { call_->fail(failure); }

 private:
  // The checksum of a completion is the object's, and not its body's.
  static Headers headers_of_body(const Call& call) {
    Headers headers = call.request.headers;
    if (call.target.has("uploadId"))
      std::erase_if(headers,
                    [](const auto& one) { return one.first.starts_with("x-amz-checksum-"); });
    return headers;
  }

  SharedCall call_;
  Operation operation_;
  Payload payload_;
  DocumentRoom room_;
};

}  // namespace

void receive_document(const SharedCall& call, Operation operation) {
  call->gateway.receive(call->request, call->owner(),
                        std::make_shared<DocumentSink>(call, std::move(operation)));
}

}  // namespace headrace::s3_gateway
