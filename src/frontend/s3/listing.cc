#include <ranges>

#include "frontend/s3/operations.h"
#include "frontend/s3/version_walk.h"
#include "frontend/s3/versions.h"
#include "store/s3/encoding.h"

namespace headrace::s3_gateway {
namespace {

// A deep walk may leave these unused at each level.
constexpr size_t kReadAtOnce = 256;

struct Page {
  std::vector<Listed> entries;
  bool is_truncated = false;
};

// One more than a page, if there are so many.
std::vector<Listed> read_keys(volume::Scope& scope, const Call& call, const Paging& paging,
                              const std::string& after) {
  const auto walk_from = [&](const std::string& start) {
    return std::make_unique<KeyWalk>(scope, call.caller, paging.prefix, start,
                                     paging.delimiter != "/",
                                     std::min(paging.most + 1, kReadAtOnce));
  };
  std::vector<Listed> entries;
  std::string skipped;
  for (auto walk = walk_from(after); entries.size() <= paging.most;) {
    std::optional<Listed> next = walk->next();
    if (!next) break;
    if (std::optional<Object>& object = next->object) {
      object->record.headers.clear();
      object->record.tags.clear();
    }
    std::string group(paging.group_of(next->key));
    if (group.empty()) {
      entries.push_back(std::move(*next));
    } else if (group > (entries.empty() ? after : entries.back().key)) {
      entries.push_back({std::move(group)});
    } else if (std::exchange(skipped, group) != group) {
      walk = walk_from(std::max(next->key, group + "\xff"));
    }
  }
  return entries;
}

Page page_of(std::vector<Listed> read, const Paging& paging) {
  Page page{std::move(read)};
  std::vector<Listed>& entries = page.entries;
  page.is_truncated = paging.most > 0 && entries.size() > paging.most;
  entries.resize(std::min(entries.size(), paging.most));
  // Clients go on from the last key as it is shown, so that should be one that XML can carry.
  const auto last = std::ranges::find_if(std::views::reverse(entries),
                                         [](const Listed& one) { return is_xml_text(one.key); });
  if (page.is_truncated && !paging.encodes && last != entries.rend())
    entries.erase(last.base(), entries.end());
  return page;
}

Page read_page(const Call& call, const Paging& paging, const std::string& after) {
  return page_of(
      call.ask([&](volume::Scope& scope) { return read_keys(scope, call, paging, after); }),
      paging);
}

// A client that went on from an altered key would skip others.
std::string next_marker(const Paging& paging, const Page& page) {
  std::string marker = paging.shown(page.entries.back().key);
  if (!is_xml_text(marker))
    throw invalid_argument("XML cannot carry any key of this page. Ask with encoding-type=url.");
  return marker;
}

void add_content(Document& document, const Object& object) {
  document.add("ETag", object.record.quoted_etag())
      .add("Size", object.size())
      .add("StorageClass", "STANDARD");
  if (const std::optional<Checksum>& checksum = object.record.checksum)
    document.add("ChecksumAlgorithm", name_of(checksum->algorithm))
        .add("ChecksumType", checksum->type());
}

void add_entries(Document& document, const Paging& paging, const Page& page,
                 std::string_view element, bool has_owners) {
  for (const auto& [key, object] : page.entries) {
    if (!object) continue;
    document.open(object->is_marker ? "DeleteMarker" : element).add("Key", paging.shown(key));
    if (element == "Version")
      document.add("VersionId", id_of(object->place)).add("IsLatest", object->is_latest);
    document.add("LastModified", iso_date(object->inode.modified.seconds));
    if (!object->is_marker) add_content(document, *object);
    if (has_owners) document.add_owner();
    document.close();
  }
  for (const auto& [key, object] : page.entries) {
    if (!object) document.open("CommonPrefixes").add("Prefix", paging.shown(key)).close();
  }
}

Document begin(std::string_view root, const Call& call, const Paging& paging, const Page& page,
               std::string_view prefix) {
  Document document(root);
  document.add("Name", call.target.bucket)
      .add("Prefix", prefix)
      .add("MaxKeys", paging.most)
      .add("IsTruncated", page.is_truncated);
  paging.describe(document);
  return document;
}

Reply list_version_1(const Call& call, const Paging& paging) {
  const std::string marker = call.target.text("marker");
  const Page page = read_page(call, paging, marker);
  // S3 does not encode the prefix in this version, and clients do not decode it.
  Document document = begin("ListBucketResult", call, paging, page, paging.prefix);
  document.add("Marker", paging.shown(marker));
  if (page.is_truncated) document.add("NextMarker", next_marker(paging, page));
  add_entries(document, paging, page, "Contents", true);
  return document.reply();
}

Reply list_version_2(const Call& call, const Paging& paging) {
  const Target& target = call.target;
  const std::string token = target.text("continuation-token");
  const std::optional<std::string> after =
      token.empty() ? target.text("start-after") : from_hex(token);
  if (!after) throw invalid_argument("The continuation token is not one of this gateway's.");
  const Page page = read_page(call, paging, *after);
  Document document = begin("ListBucketResult", call, paging, page, paging.shown(paging.prefix));
  document.add("KeyCount", page.entries.size());
  if (target.has("continuation-token")) document.add("ContinuationToken", token);
  if (target.has("start-after"))
    document.add("StartAfter", paging.shown(target.text("start-after")));
  if (page.is_truncated) document.add("NextContinuationToken", s3::to_hex(page.entries.back().key));
  add_entries(document, paging, page, "Contents", target.text("fetch-owner") == "true");
  return document.reply();
}

}  // namespace

Reply list_objects(const Call& call) {
  const Paging paging = Paging::of(call, "max-keys");
  return call.target.text("list-type") == "2" ? list_version_2(call, paging)
                                              : list_version_1(call, paging);
}

Reply list_versions(const Call& call) {
  const Paging paging = Paging::of(call, "max-keys");
  const std::string marker = call.target.text("key-marker");
  const std::string id = call.target.text("version-id-marker");
  if (marker.empty() && !id.empty()) throw invalid_argument("version-id-marker needs key-marker.");
  const auto read = [&](volume::Scope& scope) {
    return merge_versions(scope, call.caller, paging, marker, id,
                          read_keys(scope, call, paging, marker));
  };
  const Page page = page_of(call.ask(read), paging);
  Document document = begin("ListVersionsResult", call, paging, page, paging.shown(paging.prefix));
  document.add("KeyMarker", paging.shown(marker)).add("VersionIdMarker", id);
  if (page.is_truncated) {
    document.add("NextKeyMarker", next_marker(paging, page));
    if (const std::optional<Object>& last = page.entries.back().object)
      document.add("NextVersionIdMarker", id_of(last->place));
  }
  add_entries(document, paging, page, "Version", true);
  return document.reply();
}

}  // namespace headrace::s3_gateway
