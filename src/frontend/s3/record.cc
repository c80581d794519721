#include "frontend/s3/record.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/checksum.h"
#include "base/text.h"
#include "frontend/s3/document.h"
#include "frontend/s3/fault.h"
#include "frontend/s3/record_lines.h"
#include "volume/attributes.h"
#include "volume/snapshot.h"

namespace headrace::s3_gateway {
namespace {

constexpr std::string_view kEmptyMd5 = "d41d8cd98f00b204e9800998ecf8427e";
constexpr size_t kMostMetadataBytes = 8 * kKiB;
constexpr size_t kMostObjectTags = 10;

constexpr auto kKeptHeaders =
    std::to_array<std::string_view>({"cache-control", "content-disposition", "content-encoding",
                                     "content-language", "content-type", "expires"});

// It says how the request was sent, and nothing of the object.
std::string without_chunking(std::string_view encodings) {
  std::vector<std::string_view> kept = split_at(',', encodings);
  return std::erase(kept, "aws-chunked") == 0 ? std::string(encodings)
                                              : fmt::format("{}", fmt::join(kept, ", "));
}

size_t characters_in(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string Record::encode() const {
  std::string text(kFirstLine);
  add_line(text, {"content", std::to_string(version), etag});
  if (checksum)
    add_line(text, {"checksum", std::string(name_of(checksum->algorithm)), checksum->text});
  if (!upload.empty()) add_line(text, {"upload", upload, std::to_string(parts)});
  if (!kept.empty()) add_line(text, {"kept", kept, std::to_string(kept_inode)});
  if (const Retention& retention = lock.retention; !retention.mode.empty())
    add_line(text, {"retention", retention.mode, std::to_string(retention.until)});
  if (!lock.hold.empty()) add_line(text, {"hold", lock.hold, ""});
  for (const auto& [name, value] : headers) add_line(text, {"header", name, value});
  for (const auto& [name, value] : tags) add_line(text, {"tag", name, value});
  return text;
}

Record Record::decode(std::string_view text) {
  Record record;
  for (auto& [kind, name, value] : lines_of(text)) {
    if (kind == "content") {
      record.version = number_of(name);
      record.etag = std::move(value);
    } else if (kind == "checksum") {
      record.checksum = {algorithm_named(name), std::move(value)};
    } else if (kind == "upload") {
      record.upload = std::move(name);
      record.parts = number_of(value);
    } else if (kind == "kept") {
      record.kept = std::move(name);
      record.kept_inode = number_of(value);
    } else if (kind == "retention") {
      record.lock.retention = {std::move(name), static_cast<int64_t>(number_of(value))};
    } else if (kind == "hold") {
      record.lock.hold = std::move(name);
    } else if (kind == "header") {
      record.headers[name] = std::move(value);
    } else if (kind == "tag") {
      record.tags[name] = std::move(value);
    } else {
      throw damaged();
    }
  }
  return record;
}

Record Record::of(const volume::Inode& inode, const std::optional<std::string>& stored) {
  Record record = stored ? decode(*stored) : Record();
  if (stored && record.version == inode.version) return record;
  // The suffix tells clients not to take it for an MD5.
  return {
      .version = inode.version,
      .etag = inode.is_directory() ? std::string(kEmptyMd5) : digest_of(version_of(inode)) + "-1",
      .headers = std::move(record.headers),
      .tags = std::move(record.tags)};
}

Record Record::read(volume::Scope& scope, const volume::Inode& inode) {
  return of(inode, read_attribute(scope, inode.id, kRecordAttribute));
}

void Record::write(volume::Edit& edit, const volume::Inode& inode) {
  version = inode.version;
  put_attribute(edit, inode.id, kRecordAttribute, encode());
}

Record Record::from_request(const Headers& headers) {
  Record record{
      .lock = Lock::from_request(headers),
      .tags = checked_tags(parse_query(value_in(headers, "x-amz-tagging")), kMostObjectTags)};
  size_t bytes = 0;
  for (const auto& [name, value] : headers) {
    const bool is_metadata = name.starts_with("x-amz-meta-");
    if (!is_metadata && std::ranges::count(kKeptHeaders, name) == 0) continue;
    // A URL or a form may have brought what no header can hold.
    if (!is_token(name) || has_line_break(value))
      throw invalid_argument(fmt::format("{} cannot be sent as a header.", quote(name)));
    std::string kept = name == "content-encoding" ? without_chunking(value) : value;
    bytes += name.size() + kept.size();
    if (is_metadata || !kept.empty()) record.headers[name] = std::move(kept);
  }
  if (bytes > kMostMetadataBytes)
    throw Fault(400, "MetadataTooLarge", "The metadata is over 8 KiB.");
  return record;
}

std::string encode_parts(std::span<const PartRecord> parts) {
  std::string text(kFirstLine);
  for (const PartRecord& part : parts)
    add_line(text, {std::to_string(part.number), std::to_string(part.size), part.checksum});
  return text;
}

std::vector<PartRecord> decode_parts(std::string_view text) {
  std::vector<PartRecord> parts;
  for (auto& [number, size, checksum] : lines_of(text))
    parts.push_back({number_of(number), number_of(size), std::move(checksum)});
  return parts;
}

Tags checked_tags(const std::vector<std::pair<std::string, std::string>>& pairs, size_t most) {
  const auto bad = [](std::string_view message) { return Fault(400, "InvalidTag", message); };
  if (pairs.size() > most) throw bad(fmt::format("There are over {} tags.", most));
  Tags tags;
  for (const auto& [key, value] : pairs) {
    if (key.empty() || characters_in(key) > 128 || characters_in(value) > 256 ||
        !is_xml_text(key) || !is_xml_text(value))
      throw bad("A tag's key is text of 1 to 128 characters, and its value of up to 256.");
    if (!tags.emplace(key, value).second)
      throw bad(fmt::format("The tag {} is repeated.", quote(key)));
  }
  return tags;
}

}  // namespace headrace::s3_gateway
