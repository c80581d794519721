#include "store/s3/listing.h"

#include <algorithm>

#include "store/s3/encoding.h"

namespace headrace::s3 {
namespace {

Call list_call(const std::string& key, std::string_view action, const std::string& prefix) {
  return {.key = key,
          .action = action,
          .is_on_bucket = true,
          .query = {{"list-type", "2"}, {"encoding-type", "url"}, {"prefix", prefix}},
          .root = "ListBucketResult",
          .is_hedged = true};
}

// False after the last page. Any page may be empty.
bool turn_page(Call& call, const Xml& page) {
  if (page["IsTruncated"] != "true") return false;
  const std::string token = page["NextContinuationToken"];
  if (token.empty() || std::exchange(call.query["continuation-token"], token) == token) {
    throw Error(Code::kIo, "{}: cannot {}: the server's listing does not go on to its next page",
                call.key, call.action)
        .with_hint("the server must have ListObjectsV2");
  }
  return true;
}

}  // namespace

std::string prefix_of(const Bucket& bucket, const std::string& folder) {
  return std::string(bucket.name_of(folder + "/"));
}

std::string listed_name(const Xml& page, std::string name) {
  if (page["EncodingType"] != "url") return name;
  std::ranges::replace(name, '+', ' ');
  return percent_decode(name);
}

void visit_folder(Bucket& bucket, const std::string& folder, Depth depth, const Store::Visit& visit,
                  const std::string& start) {
  const std::string prefix = prefix_of(bucket, folder);
  Call call = list_call(folder, "list", prefix + start);
  if (depth == Depth::kOneLevel) call.query["delimiter"] = "/";
  Xml page;
  const auto take = [&](const Xml& entry, const char* field) {
    const std::string name = listed_name(page, entry[field]);
    if (name == prefix) return;
    if (!name.starts_with(prefix)) {
      throw Error(Code::kIo, "{}: cannot list: the server gives keys from elsewhere", folder);
    }
    ObjectInfo info{.key = fmt::format("{}/{}", bucket.root(), name),
                    .is_folder = name.ends_with('/'),
                    .modified_ms = parse_iso_date(entry["LastModified"]).value_or(0)};
    if (info.is_folder) {
      info.key.pop_back();
    } else {
      info.size = parse_number(entry["Size"]).value_or(0);
      info.version = bare_etag(entry["ETag"]);
    }
    visit(info);
  };
  do {
    page = bucket.require(call).xml;
    for (const Xml& entry : page.children("Contents")) take(entry, "Key");
    for (const Xml& entry : page.children("CommonPrefixes")) take(entry, "Prefix");
  } while (turn_page(call, page));
}

std::optional<std::vector<std::string>> first_names(Bucket& bucket, const std::string& key,
                                                    const std::string& prefix, size_t count) {
  Call call = list_call(key, "look up", prefix);
  call.query["max-keys"] = std::to_string(count);
  std::vector<std::string> names;
  while (true) {
    const Answer answer = bucket.send(call);
    if (answer.is_denied()) return std::nullopt;
    if (!answer.succeeded()) throw bucket.error(call, answer);
    for (const Xml& entry : answer.xml.children("Contents")) {
      names.push_back(listed_name(answer.xml, entry["Key"]));
    }
    if (names.size() >= count || !turn_page(call, answer.xml)) return names;
  }
}

}  // namespace headrace::s3
