#include "store/s3/removal.h"

#include <algorithm>

#include "base/process.h"
#include "base/workers.h"
#include "store/s3/encoding.h"
#include "store/s3/listing.h"

namespace headrace::s3 {
namespace {

constexpr size_t kMostKeysInRequest = 1000;
constexpr unsigned kRequestsAtOnce = 8;

void remove_object(Bucket& bucket, const std::string& key) {
  const Call call{.method = "DELETE", .key = key, .action = "remove"};
  const Answer answer = bucket.send(call);
  if (!answer.succeeded() && !answer.is_absent()) throw bucket.error(call, answer);
}

// XML cannot hold most control characters, and a parser may change the others or trim a space.
bool fits_in_xml(std::string_view key) {
  return trimmed(key) == key &&
         std::ranges::none_of(key, [](unsigned char letter) { return letter < ' '; });
}

// Adds to `left` the keys that may remain.
void remove_batch(Bucket& bucket, std::span<const std::string> keys,
                  std::vector<std::string>& left) {
  std::string body = R"(<Delete xmlns="http://s3.amazonaws.com/doc/2006-03-01/">)";
  for (const std::string& key : keys) {
    body += fmt::format("<Object>{}</Object>", xml_element("Key", bucket.name_of(key)));
  }
  body += "<Quiet>true</Quiet></Delete>";
  const Call call{
      .method = "POST",
      .key = keys.front(),
      .action = "remove",
      .is_on_bucket = true,
      .query = {{"delete", ""}},
      .headers = {{"content-md5", to_base64(md5(body))}, {"content-type", "application/xml"}},
      .body = body,
      .root = "DeleteResult"};
  const Answer answer = bucket.send(call);
  // Not every server has this request.
  if (!answer.succeeded()) left.insert(left.end(), keys.begin(), keys.end());
  for (const Xml& failed : answer.xml.children("Error")) {
    const auto key = std::ranges::find(keys, fmt::format("{}/{}", bucket.root(), failed["Key"]));
    if (key == keys.end()) {  // The server's word alone removes nothing.
      left.insert(left.end(), keys.begin(), keys.end());
      return;
    }
    left.push_back(*key);
  }
}

// False after the last page. Each of `markers` is a parameter, and the element with its next value.
bool turn_page(Call& call, const Xml& page,
               std::initializer_list<std::pair<const char*, const char*>> markers) {
  const Query before = call.query;
  for (const auto& [parameter, element] : markers) {
    call.query[parameter] = parameter == std::string_view("key-marker")
                                ? listed_name(page, page[element])
                                : page[element];
  }
  return page["IsTruncated"] == "true" && call.query != before;
}

// When an upload began or last had a part. None if the server does not say, or the upload is gone.
std::optional<int64_t> last_activity_ms(Bucket& bucket, const std::string& key, const Xml& upload) {
  std::optional<int64_t> last = parse_iso_date(upload["Initiated"]);
  Call call{.key = key,
            .action = "list an upload's parts",
            .query = {{"uploadId", upload["UploadId"]}},
            .root = "ListPartsResult"};
  while (true) {
    const Answer answer = bucket.send(call);
    if (answer.is_absent() || answer.is_denied()) return std::nullopt;
    if (!answer.succeeded()) throw bucket.error(call, answer);
    for (const Xml& part : answer.xml.children("Part")) {
      last = std::max(last, parse_iso_date(part["LastModified"]));
    }
    if (!turn_page(call, answer.xml, {{"part-number-marker", "NextPartNumberMarker"}})) return last;
  }
}

// `time_ms` is the server's. An upload of unknown age may be at work.
void abort_if_idle(Bucket& bucket, const std::string& key, const Xml& upload, Duration idle,
                   int64_t time_ms) {
  const std::string id = upload["UploadId"];
  if (id.empty()) return;  // The request would remove the object.
  const int64_t limit_ms = time_ms - (idle / std::chrono::milliseconds(1));
  if (idle > Duration::zero() &&
      (parse_iso_date(upload["Initiated"]) > limit_ms ||
       last_activity_ms(bucket, key, upload).value_or(time_ms + 1) > limit_ms)) {
    return;
  }
  const Call call{
      .method = "DELETE", .key = key, .action = "abort an upload", .query = {{"uploadId", id}}};
  const Answer answer = bucket.send(call);
  if (!answer.succeeded() && !answer.is_absent() && !answer.is_denied()) {
    throw bucket.error(call, answer);
  }
}

// Visits the uploads at or below `key`, each with its own key and the server's time.
void visit_uploads(Bucket& bucket, const std::string& key,
                   const std::function<void(const std::string&, const Xml&, int64_t)>& visit) {
  const std::string name(bucket.name_of(key));
  const std::string below = prefix_of(bucket, key);
  Call call{.key = key,
            .action = "list unfinished uploads",
            .is_on_bucket = true,
            .query = {{"uploads", ""}, {"encoding-type", "url"}, {"prefix", name}},
            .root = "ListMultipartUploadsResult"};
  while (true) {
    const Answer answer = bucket.send(call);
    // Keys that may write need not be allowed this, and a server need not have it.
    if (answer.is_denied() || answer.status == 501) return;
    if (!answer.succeeded()) throw bucket.error(call, answer);
    // MinIO takes a prefix for a whole key.
    if (answer.header("server") == "MinIO" && !std::exchange(call.query["prefix"], "").empty()) {
      continue;
    }
    const int64_t time_ms = parse_http_date(answer.header("date")).value_or(now_ms());
    for (const Xml& upload : answer.xml.children("Upload")) {
      const std::string found = listed_name(answer.xml, upload["Key"]);
      if (found == name || found.starts_with(below)) {
        visit(fmt::format("{}/{}", bucket.root(), found), upload, time_ms);
      }
    }
    if (!turn_page(call, answer.xml,
                   {{"key-marker", "NextKeyMarker"}, {"upload-id-marker", "NextUploadIdMarker"}})) {
      return;
    }
  }
}

}  // namespace

void remove_object_or_marker(Bucket& bucket, const std::string& key) {
  if (key == bucket.root()) return;
  if (!key.ends_with('/')) remove_object(bucket, key);
  const std::string prefix = prefix_of(bucket, key);
  if (first_names(bucket, key, prefix, 2) == std::vector{prefix}) remove_object(bucket, key + "/");
}

void remove_objects(Bucket& bucket, std::span<const std::string> keys) {
  std::vector<std::string> plain;
  std::vector<std::string> left;
  for (const std::string& key : keys)
    (fits_in_xml(bucket.name_of(key)) ? plain : left).push_back(key);
  std::vector<std::vector<std::string>> failed(divide_up(plain.size(), kMostKeysInRequest));
  parallel_for(failed.size(), kRequestsAtOnce, [&](size_t batch) {
    const auto rest = std::span(plain).subspan(batch * kMostKeysInRequest);
    remove_batch(bucket, rest.first(std::min(kMostKeysInRequest, rest.size())), failed[batch]);
  });
  for (const auto& some : failed) left.insert(left.end(), some.begin(), some.end());
  // Alone, each is retried if that can help, and otherwise gets its own error.
  parallel_for(left.size(), kRequestsAtOnce, [&](size_t i) { remove_object(bucket, left[i]); });
}

void abort_idle_uploads(Bucket& bucket, const std::string& key, Duration idle) {
  visit_uploads(bucket, key, [&](const std::string& found, const Xml& upload, int64_t time_ms) {
    abort_if_idle(bucket, found, upload, idle, time_ms);
  });
}

void abort_idle_uploads_to(Bucket& bucket, const std::string& key, Duration idle) {
  visit_uploads(bucket, key, [&](const std::string& found, const Xml& upload, int64_t time_ms) {
    if (found == key) abort_if_idle(bucket, found, upload, idle, time_ms);
  });
}

std::vector<std::string> keys_with_uploads(Bucket& bucket, const std::string& key) {
  std::vector<std::string> keys;
  visit_uploads(bucket, key,
                [&](const std::string& found, const Xml& /*upload*/, int64_t /*time_ms*/) {
                  keys.push_back(found);
                });
  return keys;
}

}  // namespace headrace::s3
