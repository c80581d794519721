#include "frontend/s3/destination.h"
#include "frontend/s3/operations.h"
#include "frontend/s3/versions.h"

namespace headrace::s3_gateway {
namespace {

class PutSink final : public gateway::BodySink {
 public:
  explicit PutSink(const SharedCall& call)
      : call_(call),
        destination_(call),
        record_(destination_.is_part() ? Record() : Record::from_request(call->request.headers)),
        payload_(call->request.headers, call->chain, destination_.algorithm(), kLargestPutBytes) {
    destination_.expect(payload_.size().value_or(0));
  }

  void take(std::string_view bytes) override {
    payload_.add(bytes, [this](std::string_view decoded) { destination_.append(decoded); });
  }
  void pause() override { destination_.pause(); }

  void finish() override {
    Sums sums = payload_.finish();
    record_.etag = std::move(sums.etag);
    record_.checksum = std::move(sums.checksum);
    destination_.commit(record_);
    Reply reply;
    add_sums(reply, record_);
    add_new_version_id(reply, record_);
    call_->answer(std::move(reply));
  }

  void fail(std::exception_ptr failure) override { call_->fail(failure); }

 private:
  SharedCall call_;
  Destination destination_;
  Record record_;
  Payload payload_;
};

}  // namespace

void put_bytes(const SharedCall& call) {
  if (!call->has_header("content-length") && !call->has_header("transfer-encoding"))
    throw Fault(411, "MissingContentLength", "The header Content-Length is missing.");
  call->gateway.receive(call->request, call->owner(), std::make_shared<PutSink>(call));
}

}  // namespace headrace::s3_gateway
