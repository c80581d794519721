// An upload from a browser's form. Its fields stand for the headers of a PUT.
#include "base/process.h"
#include "frontend/s3/destination.h"
#include "frontend/s3/form_parser.h"
#include "frontend/s3/form_policy.h"
#include "frontend/s3/operations.h"
#include "frontend/s3/versions.h"

namespace headrace::s3_gateway {
namespace {

std::string tagging_as_header(std::string_view text) {
  std::string header;
  for (const s3::Xml& tag : parse_document(text, "Tagging").child("TagSet").children("Tag"))
    header += fmt::format("{}={}&", percent_encode(tag["Key"]), percent_encode(tag["Value"]));
  return header;
}

class FormSink final : public gateway::BodySink {
 public:
  explicit FormSink(SharedCall call)
      : call_(std::move(call)),
        parser_(call_->header("content-type"), {std::bind_front(&FormSink::begin, this),
                                                std::bind_front(&FormSink::append, this)}) {}

  void take(std::string_view bytes) override { parser_.add(bytes); }
  void pause() override {
    if (destination_) destination_->pause();
  }

  void finish() override {
    parser_.finish();
    if (size_ < sizes_.begin)
      throw Fault(400, "EntityTooSmall", "The file is smaller than the policy allows.");
    Sums sums = payload_->finish();
    record_.etag = std::move(sums.etag);
    record_.checksum = std::move(sums.checksum);
    destination_->commit(record_);
    Reply reply = chosen_reply();
    add_sums(reply, record_);
    add_new_version_id(reply, record_);
    call_->answer(std::move(reply));
  }

  void fail(std::exception_ptr failure) override { call_->fail(failure); }

 private:
  void begin(Headers fields, const std::string& file_name) {
    constexpr std::string_view kMark = "${filename}";
    if (value_in(fields, "key").empty()) throw invalid_argument("The form has no field key.");
    std::string& key = fields["key"];
    if (const size_t at = key.find(kMark); at != std::string::npos)
      key.replace(at, kMark.size(), file_name.substr(file_name.find_last_of("/\\") + 1));
    fields["bucket"] = call_->target.bucket;
    const auto tenant = authenticate_form(fields, call_->keys());
    call_->admit(tenant);
    if (tenant) sizes_ = check_policy(fields, now_ms());
    if (fields.contains("acl")) fields["x-amz-acl"] = fields["acl"];
    if (fields.contains("tagging")) fields["x-amz-tagging"] = tagging_as_header(fields["tagging"]);
    check_offered(fields);
    if (has_line_break(value_in(fields, "success_action_redirect")))
      throw invalid_argument("success_action_redirect is not a URL.");
    call_->target.key = key;
    call_->request.headers = std::move(fields);
    destination_ = std::make_unique<Destination>(call_);
    record_ = Record::from_request(call_->request.headers);
    payload_ = std::make_unique<Payload>(call_->request.headers, std::nullopt, std::nullopt,
                                         std::min(kLargestPutBytes, sizes_.end - 1));
  }

  void append(std::string_view bytes) {
    size_ += bytes.size();
    payload_->add(bytes, [this](std::string_view decoded) { destination_->append(decoded); });
  }

  Reply chosen_reply() const {
    const Target& target = call_->target;
    if (const std::string_view url = call_->header("success_action_redirect"); !url.empty()) {
      return {303,
              {{"Location",
                fmt::format("{}{}bucket={}&key={}&etag={}", url,
                            url.find('?') == std::string_view::npos ? '?' : '&', target.bucket,
                            percent_encode(target.key), percent_encode(record_.quoted_etag()))}}};
    }
    const std::string_view status = call_->header("success_action_status");
    if (status != "201") return {.status = status == "200" ? 200 : 204};
    return Document("PostResponse", false)
        .add("Bucket", target.bucket)
        .add("Key", target.key)
        .add("ETag", record_.quoted_etag())
        .reply(201);
  }

  SharedCall call_;
  FormParser parser_;
  Interval sizes_{0, kNever};
  uint64_t size_ = 0;
  std::unique_ptr<Destination> destination_;
  std::unique_ptr<Payload> payload_;
  Record record_;
};

}  // namespace

void post_form(const SharedCall& call) {
  call->gateway.receive(call->request, call->owner(), std::make_shared<FormSink>(call));
}

}  // namespace headrace::s3_gateway
