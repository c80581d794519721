// Within a bucket a copy shares its source's bytes, unless it needs a checksum that is not known.
#include "base/checksum.h"
#include "frontend/s3/conditions.h"
#include "frontend/s3/destination.h"
#include "frontend/s3/operations.h"
#include "frontend/s3/versioning.h"
#include "frontend/s3/versions.h"
#include "store/s3/encoding.h"
#include "volume/snapshot.h"

namespace headrace::s3_gateway {
namespace {

constexpr uint64_t kReadBytes = 256 * kKiB;
// Then others have their turn on the thread.
constexpr uint64_t kTurnBytes = 16 * kMiB;

Target source_of(const Call& call) {
  const std::string_view text = call.header("x-amz-copy-source");
  Target source =
      Target::parse({.target = fmt::format("{}{}", text.starts_with('/') ? "" : "/", text)}, {});
  if (source.key.empty()) throw invalid_argument("x-amz-copy-source must be BUCKET/KEY.");
  return source;
}

bool replaces(const Call& call, std::string_view directive) {
  const std::string_view value = call.header(directive);
  if (!value.empty() && value != "COPY" && value != "REPLACE")
    throw invalid_argument(fmt::format("{} must be COPY or REPLACE.", directive));
  return value == "REPLACE";
}

Interval range_of(const Call& call, uint64_t size) {
  if (!call.has_header("x-amz-copy-source-range")) return {0, size};
  const std::string_view text = call.header("x-amz-copy-source-range");
  const std::optional<Interval> range = parse_range(text, kNever);
  if (!range || text.ends_with('-') || text.starts_with("bytes=-") || !call.target.has("uploadId"))
    throw invalid_argument("x-amz-copy-source-range is for a part, and must be bytes=FIRST-LAST.");
  if (range->end > size)
    throw Fault(400, "InvalidRange", fmt::format("The source has only {} bytes.", size));
  return *range;
}

class Copy : public std::enable_shared_from_this<Copy> {
 public:
  explicit Copy(const SharedCall& call) : call_(call), destination_(call) {}

  void start() {
    const Target source = source_of(*call_);
    find(source);
    if (!meets_read_conditions(call_->request.headers, "x-amz-copy-source-", from_.record.etag,
                               from_.inode.modified.seconds))
      throw precondition_failed("x-amz-copy-source-if-none-match or -if-modified-since");
    call_->caller.check_rules(source.bucket, from_.path, call_->target.bucket,
                              destination_.key().text());
    left_ = range_of(*call_, from_.size());
    const std::optional<Algorithm> algorithm =
        destination_.is_part() ? destination_.algorithm() : describe(source);
    const bool is_whole = left_.size() == from_.size();
    const std::optional<Checksum>& known = from_.record.checksum;
    const bool has_checksum =
        !algorithm || (is_whole && known && known->algorithm == algorithm &&
                       (known->type() == "FULL_OBJECT" || !destination_.is_part()));
    if (source_volume_ == destination_.volume() && may_share_ && has_checksum && left_.size() > 0 &&
        !destination_.key().is_directory) {
      const bool keeps_etag = !destination_.is_part() || (is_whole && from_hex(from_.record.etag));
      record_.etag =
          keeps_etag
              ? from_.record.etag
              : digest_of(fmt::format("{} {} {}", version_of(from_.inode), left_.begin, left_.end));
      if (algorithm) record_.checksum = known;
      answer(destination_.commit_clone(record_, from_.inode, left_));
      return;
    }
    if (left_.size() > kLargestPutBytes)
      throw invalid_request("Over 5 GiB must be copied in parts.");
    destination_.expect(left_.size());
    if (algorithm) checksum_.emplace(*algorithm);
    go_on();
  }

 private:
  void find(const Target& source) {
    allow_key(call_->caller, source.bucket, source.key, Right::kRead);
    call_->gateway.volumes().use(source.bucket, [&](const Open& volume) {
      source_volume_ = volume;
      volume->tables().read([&](volume::Scope& scope) {
        from_ = find_version(scope, call_->caller, source);
        may_share_ = Versioning::read(scope).is_off() || !borrows_bytes(scope, from_.inode.id);
        if (from_.size() > 0) source_ = call_->gateway.sources().open(volume, scope, from_.inode);
      });
    });
  }

  // Settles the new object's headers and tags. Returns the kind of its checksum.
  std::optional<Algorithm> describe(const Target& source) {
    const bool has_metadata = replaces(*call_, "x-amz-metadata-directive");
    const bool has_tags = replaces(*call_, "x-amz-tagging-directive");
    const std::string_view algorithm = call_->header("x-amz-checksum-algorithm");
    if (source.bucket == call_->target.bucket && source.key == call_->target.key && !has_metadata &&
        !has_tags && algorithm.empty() && !source.has("versionId"))
      throw invalid_request(
          "A copy of an object onto itself must change its metadata, tags or checksum.");
    record_ = Record::from_request(call_->request.headers);
    if (!has_metadata) record_.headers = from_.record.headers;
    if (!has_tags) record_.tags = from_.record.tags;
    if (!algorithm.empty()) return algorithm_named(algorithm);
    return from_.record.checksum ? std::optional(from_.record.checksum->algorithm) : std::nullopt;
  }

  // NOLINTNEXTLINE(misc-no-recursion): each call is on a worker's own stack.
  void go_on() {
    std::string buffer(std::min(kReadBytes, left_.size()), '\0');
    for (uint64_t moved = 0; left_.size() > 0 && moved < kTurnBytes; moved += buffer.size()) {
      buffer.resize(std::min(buffer.size(), left_.size()));
      call_->gateway.sources().read(*source_, left_.begin, buffer);
      md5_.update(buffer);
      if (checksum_) checksum_->update(buffer);
      destination_.append(buffer);
      destination_.pause();
      left_.begin += buffer.size();
    }
    if (left_.size() == 0) {
      record_.etag = s3::to_hex(md5_.finish());
      if (checksum_)
        record_.checksum = {checksum_->algorithm(), s3::to_base64(checksum_->finish())};
      answer(destination_.commit(record_));
      return;
    }
    call_->gateway.post(gateway::Work::kWrite, call_->owner(), [self = shared_from_this()] {
      try {
        self->go_on();
      } catch (...) {
        self->call_->fail(std::current_exception());
      }
    });
  }

  void answer(const volume::Inode& made) const {
    Document document(destination_.is_part() ? "CopyPartResult" : "CopyObjectResult");
    document.add("LastModified", iso_date(made.modified.seconds))
        .add("ETag", record_.quoted_etag());
    if (const std::optional<Checksum>& checksum = record_.checksum) {
      document.add(element_of(checksum->algorithm), checksum->text);
      if (!destination_.is_part()) document.add("ChecksumType", checksum->type());
    }
    Reply reply = document.reply();
    add_new_version_id(reply, record_);
    add_version_id(reply, from_, "x-amz-copy-source-version-id");
    call_->answer(std::move(reply));
  }

  SharedCall call_;
  Destination destination_;
  Open source_volume_;
  Object from_;
  bool may_share_ = true;  // A version must outlast the original of an attached file.
  std::shared_ptr<gateway::Source> source_;
  Interval left_;
  Record record_;
  Hasher md5_{Algorithm::kMd5};
  std::optional<Hasher> checksum_;
};

}  // namespace

void copy_bytes(const SharedCall& call) { std::make_shared<Copy>(call)->start(); }

}  // namespace headrace::s3_gateway
