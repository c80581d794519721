#include "store/s3/s3_store.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/workers.h"
#include "store/s3/encoding.h"
#include "store/s3/listing.h"
#include "store/s3/reader.h"
#include "store/s3/removal.h"
#include "store/s3/restore.h"
#include "store/s3/upload.h"
#include "store/s3/writer.h"

namespace headrace {
namespace s3 {
namespace {

constexpr uint64_t kLargestPutBytes = 32 * kMiB;
constexpr unsigned kListingsAtOnce = 32;

Call head_call(const std::string& key, std::string_view action) {
  return {.method = "HEAD", .key = key, .action = action, .is_hedged = true};
}

ObjectInfo info_of(const std::string& key, const Answer& head) {
  const auto size = parse_number(head.header("content-length"));
  if (!size) throw Error(Code::kIo, "{}: the server does not give its size", key);
  return {.key = key,
          .size = *size,
          .version = bare_etag(head.header("etag")),
          .modified_ms = parse_http_date(head.header("last-modified")).value_or(0)};
}

// Of an object that was written in parts, or encrypted with a key of the user's, it is not.
bool is_etag_md5(const Answer& head, const std::string& etag) {
  const std::string_view encryption = head.header("x-amz-server-side-encryption");
  return etag.size() == 32 && etag.find_first_not_of("0123456789abcdef") == std::string::npos &&
         (encryption.empty() || encryption == "AES256") &&
         head.header("x-amz-server-side-encryption-customer-algorithm").empty();
}

class S3Store final : public Store, public Archive {
 public:
  S3Store(const std::string& bucket, std::string profile)
      : bucket_(std::make_shared<Bucket>(bucket, Config(aws_variables(), profile))),
        profile_(std::move(profile)) {}

  std::string server() const override { return bucket_->endpoint().server(); }
  std::string query() const override { return profile_.empty() ? "" : "?profile=" + profile_; }

  std::optional<ObjectInfo> stat(const std::string& key) const override {
    const Call call = head_call(key, "look up");
    const Answer head = send_head(call);
    if (head.succeeded()) return info_of(key, head);
    if (is_folder(call, head)) return ObjectInfo{.key = key, .is_folder = true};
    return std::nullopt;
  }

  std::vector<ObjectInfo> list(const std::string& folder) const override {
    return list_starting(folder, std::array{std::string()});
  }

  std::vector<ObjectInfo> list_starting(const std::string& folder,
                                        std::span<const std::string> starts) const override {
    std::mutex mutex;
    std::vector<ObjectInfo> entries;
    const Visit add = [&](const ObjectInfo& entry) {
      const std::lock_guard lock(mutex);
      entries.push_back(entry);
    };
    parallel_for(starts.size(), kListingsAtOnce, [&](size_t i) {
      visit_folder(*bucket_, folder, Depth::kOneLevel, add, starts[i]);
    });
    const auto order = [](const ObjectInfo& entry) { return std::tie(entry.key, entry.is_folder); };
    std::ranges::sort(entries, {}, order);
    // Some servers give a folder both as a prefix and as its marker.
    entries.erase(std::ranges::unique(entries, {}, order).begin(), entries.end());
    return entries;
  }

  void walk(const std::string& folder, const Visit& visit) const override {
    visit_folder(*bucket_, folder, Depth::kAll, visit);
  }

  std::shared_ptr<Reader> open(const std::string& key) const override {
    const Call call = head_call(key, "open");
    const Answer head = send_head(call);
    if (head.succeeded()) {
      return make_reader(bucket_, info_of(key, head), head.header("x-amz-version-id"));
    }
    throw Error(Code::kNotFound, "{}: cannot open: {}", key,
                is_folder(call, head) ? "it is a folder" : "there is no such object");
  }

  std::shared_ptr<Reader> open_version(const ObjectInfo& object) const override {
    if (object.version.empty()) return Store::open_version(object);
    return make_reader(bucket_, object, "");
  }

  std::shared_ptr<Reader> open_known(const std::string& key, uint64_t size) const override {
    return make_reader(bucket_, {.key = key, .size = size}, "");
  }

  StoredChecksums checksums(const ObjectInfo& object) const override {
    Call call = head_call(object.key, "look up");
    call.headers["x-amz-checksum-mode"] = "ENABLED";
    const Answer head = send_head(call);
    // Under KMS, asking for checksums takes a permission of its own.
    if (!head.succeeded() && !head.is_denied() && !head.is_absent()) {
      throw bucket_->error(call, head);
    }
    if (!head.succeeded() || bare_etag(head.header("etag")) != object.version) return {};
    StoredChecksums known;
    if (head.header("x-amz-checksum-type") != "COMPOSITE") {
      known.crc32c = parse_crc32c(head.header("x-amz-checksum-crc32c"));
      known.crc32 = parse_crc32c(head.header("x-amz-checksum-crc32"));  // It is written alike.
      known.crc64nvme = parse_crc64(head.header("x-amz-checksum-crc64nvme"));
    }
    if (std::string etag = lower_case(object.version); is_etag_md5(head, etag)) {
      known.md5 = std::move(etag);
    }
    return known;
  }

  std::unique_ptr<Writer> create(const std::string& key, IfExists if_exists) override {
    refuse_folder(key, "write");
    return make_writer(bucket_, key, if_exists);
  }

  std::unique_ptr<PartWriter> create_in_parts(const std::string& key, Parts parts) override {
    if (!may_be_object(key) || !can_send(parts)) return Store::create_in_parts(key, parts);
    return make_part_writer(bucket_, key, parts);
  }

  void put(const std::string& key, std::string_view bytes) override {
    put_in_class(key, bytes, "");
  }

  void put_in_class(const std::string& key, std::string_view bytes,
                    const std::string& storage_class) override {
    refuse_folder(key, "write");
    if (!storage_class.empty() && !is_token(storage_class)) {
      throw Error(Code::kUsage, "{}: cannot write: {} is not the name of a storage class", key,
                  quote(storage_class));
    }
    if (bytes.size() <= kLargestPutBytes) {
      Upload(bucket_, key, IfExists::kReplace, storage_class).put(bytes);
      return;
    }
    const auto writer = make_writer(bucket_, key, IfExists::kReplace, storage_class);
    writer->expect_size(bytes.size());
    writer->append(bytes);
    writer->commit();
  }

  Thaw thaw_of(const std::string& key) const override {
    refuse_folder(key, "look up");
    return restore_state(*bucket_, key);
  }

  void thaw(const std::string& key, unsigned days, const std::string& tier) override {
    refuse_folder(key, "restore");
    restore(*bucket_, key, days, tier);
  }

  void remove(const std::string& key) override { remove_object_or_marker(*bucket_, key); }

  void remove_many(std::span<const std::string> keys) override { remove_objects(*bucket_, keys); }

  void clear_abandoned(const std::string& key, Duration idle) override {
    abort_idle_uploads(*bucket_, key, idle);
  }

  void clear_abandoned_at(const std::string& key, Duration idle) override {
    abort_idle_uploads_to(*bucket_, key, idle);
  }

  std::vector<std::string> unfinished(const std::string& key) const override {
    return keys_with_uploads(*bucket_, key);
  }

 private:
  bool may_be_object(std::string_view key) const {
    return key != bucket_->root() && !key.ends_with('/');
  }

  void refuse_folder(std::string_view key, std::string_view action) const {
    if (!may_be_object(key))
      throw Error(Code::kUsage, "{}: cannot {}: it is a folder", key, action);
  }

  Answer send_head(const Call& call) const {
    return may_be_object(call.key) ? bucket_->send(call) : Answer{Response{.status = 404}};
  }

  // After a HEAD that failed. Throws unless it can tell that there is no object. Only the listing
  // tells a missing bucket from a missing key.
  bool is_folder(const Call& call, const Answer& head) const {
    if (!head.is_absent() && !head.is_denied()) throw bucket_->error(call, head);
    const std::string key(call.key);
    const auto below = first_names(*bucket_, key, prefix_of(*bucket_, key), 1);
    if (key == bucket_->root() || (below && !below->empty())) return true;
    if (head.is_absent()) return false;
    // Keys that may list only some prefixes are denied what does not exist.
    const std::string name(bucket_->name_of(key));
    const auto same = below ? first_names(*bucket_, key, name, 1) : std::nullopt;
    if (!same || *same == std::vector{name}) throw bucket_->error(call, head);
    return false;
  }

  std::shared_ptr<Bucket> bucket_;
  std::string profile_;
};

}  // namespace
}  // namespace s3

std::shared_ptr<Store> make_s3_store(const std::string& bucket, const std::string& profile) {
  try {
    return std::make_shared<s3::S3Store>(bucket, profile);
  } catch (const Error& problem) {
    throw Error(problem.code(), "s3://{}: {}", printable(bucket), problem.what())
        .with_hint(problem.hint());
  }
}

}  // namespace headrace
