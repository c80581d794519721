#include "store/s3/upload.h"

#include "base/checksum.h"
#include "base/process.h"
#include "base/settings.h"
#include "net/retry.h"
#include "store/s3/encoding.h"

namespace headrace::s3 {
namespace {

constexpr const char* kWriteId = "x-amz-meta-headrace-write";
constexpr const char* kCrc = "x-amz-checksum-crc32c";
constexpr Duration kAbortPatience = std::chrono::seconds(3);
// How often a refused write is tried again while its key stays free.
constexpr unsigned kMostConflicts = 8;
constexpr unsigned kLooksAfterConflict = 3;
constexpr Duration kBetweenLooks = std::chrono::milliseconds(200);

}  // namespace

Upload::Upload(std::shared_ptr<Bucket> bucket, std::string key, IfExists if_exists,
               std::string storage_class)
    : bucket_(std::move(bucket)),
      key_(std::move(key)),
      if_exists_(if_exists),
      storage_class_(std::move(storage_class)),
      write_id_(random_id()) {}

Upload::~Upload() { abort(); }

void Upload::put(std::string_view bytes) {
  refuse_if_taken();
  const uint32_t crc = long_crc32c(bytes);
  Call call;
  const auto send = [&](bool with_crc) {
    call = first_call("PUT");
    call.body = bytes;
    add_checksums(call, with_crc ? std::optional(crc) : std::nullopt);
    return publish(call);
  };
  const bool with_crc = bucket_->crc != Bucket::Crc::kRefused;
  Answer answer = send(with_crc);
  if (with_crc && may_refuse_crc(answer)) {
    answer = send(false);
    if (answer.succeeded()) bucket_->crc = Bucket::Crc::kRefused;
  }
  if (!answer.succeeded()) throw bucket_->error(call, answer);
  note_crc(answer, crc);
}

void Upload::begin() {
  if (bucket_->takes_part_crcs && begin_with(true)) return;
  // A server that says nothing of the CRCs might yet demand them, or refuse them.
  abort();
  begin_with(false);
  bucket_->takes_part_crcs = false;
}

bool Upload::begin_with(bool crcs) {
  Call call = first_call("POST");
  call.query = {{"uploads", ""}};
  call.root = "InitiateMultipartUploadResult";
  if (crcs) {
    call.headers["x-amz-checksum-algorithm"] = "CRC32C";
    call.headers["x-amz-checksum-type"] = "FULL_OBJECT";
  }
  const Answer answer = bucket_->send(call);
  if (crcs && may_refuse_crc(answer)) return false;
  if (!answer.succeeded()) throw bucket_->error(call, answer);
  upload_id_ = answer.xml["UploadId"];
  if (upload_id_.empty()) throw Error(Code::kIo, "{}: cannot write: the upload has no id", key_);
  has_part_crcs_ = crcs && answer.header("x-amz-checksum-algorithm") == "CRC32C";
  has_whole_crc_ = has_part_crcs_ && answer.header("x-amz-checksum-type") == "FULL_OBJECT";
  return has_part_crcs_;
}

Part Upload::send_part(size_t number, std::string_view bytes) const {
  const uint32_t crc = long_crc32c(bytes);
  Call call{.method = "PUT",
            .key = key_,
            .action = "write",
            .query = {{"partNumber", std::to_string(number)}, {"uploadId", upload_id_}},
            .body = bytes};
  add_checksums(call, has_part_crcs_ ? std::optional(crc) : std::nullopt);
  const Answer answer = bucket_->require(call);
  note_crc(answer, crc);
  return {.size = bytes.size(), .crc = crc, .etag = std::string(answer.header("etag"))};
}

void Upload::complete(std::span<const Part> parts) {
  refuse_if_taken();
  std::string body = R"(<CompleteMultipartUpload xmlns="http://s3.amazonaws.com/doc/2006-03-01/">)";
  uint32_t crc = 0;
  size_t number = 0;
  for (const Part& part : parts) {
    body += fmt::format(
        "<Part><PartNumber>{}</PartNumber>{}{}</Part>", ++number, xml_element("ETag", part.etag),
        has_part_crcs_ ? xml_element("ChecksumCRC32C", format_crc32c(part.crc)) : "");
    crc = join_crc32c(crc, part.crc, part.size);
  }
  body += "</CompleteMultipartUpload>";
  Call call{.method = "POST",
            .key = key_,
            .action = "write",
            .query = {{"uploadId", upload_id_}},
            .headers = {{"content-type", "application/xml"}},
            .body = body,
            .root = "CompleteMultipartUploadResult"};
  if (has_whole_crc_) {
    call.headers[kCrc] = format_crc32c(crc);
    call.headers["x-amz-checksum-type"] = "FULL_OBJECT";
  }
  const Answer answer = publish(call);
  if (!answer.succeeded()) throw bucket_->error(call, answer);
  upload_id_.clear();
}

void Upload::abort() noexcept {
  if (upload_id_.empty()) return;
  try {
    // The thread may have been interrupted already, and its user be waiting.
    const Interruptible briefly([start = Clock::now()] {
      if (since(start) > kAbortPatience) throw Error(Code::kCancelled, "the server is too slow");
    });
    const Call call{.method = "DELETE",
                    .key = key_,
                    .action = "abort the upload",
                    .query = {{"uploadId", std::exchange(upload_id_, "")}}};
    const Answer answer = bucket_->send(call);
    if (!answer.succeeded() && answer.status != 404) throw bucket_->error(call, answer);
  } catch (const std::exception& problem) {
    warn(fmt::format("{}: the parts of an unfinished upload remain: {}", key_, problem.what()));
  }
}

Call Upload::first_call(std::string method) const {
  Call call{.method = std::move(method),
            .key = key_,
            .action = "write",
            .headers = {{"content-type", "application/octet-stream"}, {kWriteId, write_id_}}};
  if (!storage_class_.empty()) call.headers["x-amz-storage-class"] = storage_class_;
  return call;
}

// Every server checks an MD5, but it costs a core at 600 MB/s. It is left out once the server has
// shown that it checks the CRC.
void Upload::add_checksums(Call& call, std::optional<uint32_t> crc) const {
  if (crc) call.headers[kCrc] = format_crc32c(*crc);
  if (!crc || bucket_->crc != Bucket::Crc::kChecked) {
    call.headers["content-md5"] = to_base64(md5(call.body));
  }
}

void Upload::note_crc(const Answer& answer, uint32_t crc) const {
  if (parse_crc32c(answer.header(kCrc)) == crc) bucket_->crc = Bucket::Crc::kChecked;
}

bool Upload::may_refuse_crc(const Answer& answer) const {
  return !bucket_->endpoint().is_aws() &&
         (answer.status == 501 ||
          answer.is({"InvalidArgument", "InvalidRequest", "NotImplemented", "InvalidHeader"}));
}

// Some servers ignore If-None-Match. There this catches all but a race.
void Upload::refuse_if_taken() const {
  if (if_exists_ == IfExists::kReplace || bucket_->endpoint().is_aws()) return;
  if (bucket_->send({.method = "HEAD", .key = key_, .action = "write", .is_hedged = true}).ok()) {
    throw taken();
  }
}

Answer Upload::publish(Call call) {
  const bool must_be_first = if_exists_ == IfExists::kFail;
  if (must_be_first) call.headers["if-none-match"] = "*";
  Retry retry(bucket_->client(), key_, "write");
  for (unsigned conflicts = 0;; ++conflicts) {
    Answer answer = bucket_->send(call);
    if (answer.status != 409 && answer.status != 412 &&
        !answer.is({"NoSuchUpload", "PreconditionFailed", "ConditionalRequestConflict"})) {
      version_ =
          bare_etag(call.root.empty() ? std::string(answer.header("etag")) : answer.xml["ETag"]);
      return answer;
    }
    const Owner found = owner();
    if (found == Owner::kThis) return {Response{.status = 200}};
    if (found == Owner::kOther && must_be_first) throw taken();
    if (must_be_first && answer.status == 409 && !upload_id_.empty()) {
      await_owner();
      return {Response{.status = 200}};
    }
    // A rival, or this writer's own lost request, may still be at work.
    if (conflicts == kMostConflicts || (answer.code == "NoSuchUpload" && conflicts >= 4)) {
      return answer;
    }
    retry.wait(answer, answer.describe());
  }
}

void Upload::await_owner() {
  for (unsigned looks = 0; looks < kLooksAfterConflict; ++looks) {
    sleep_interruptibly(kBetweenLooks);
    const Owner found = owner();
    if (found == Owner::kThis) return;
    if (found == Owner::kOther) throw taken();
  }
  throw Error(Code::kIo, "{}: cannot write: another request for this key has spoilt the upload",
              key_)
      .with_hint("run the same command again");
}

Upload::Owner Upload::owner() {
  const Call call{
      .method = "HEAD", .key = key_, .action = "tell whether it was written", .is_hedged = true};
  const Answer answer = bucket_->send(call);
  if (answer.is_absent()) return Owner::kNobody;
  if (!answer.succeeded()) throw bucket_->error(call, answer);
  if (answer.header(kWriteId) != write_id_) return Owner::kOther;
  version_ = bare_etag(answer.header("etag"));
  return Owner::kThis;
}

}  // namespace headrace::s3
