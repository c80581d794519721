// The end of a multipart upload. It reads no bytes: even the checksums come from the parts'.
#include "frontend/s3/conditions.h"
#include "frontend/s3/destination.h"
#include "frontend/s3/operations.h"
#include "frontend/s3/versions.h"
#include "store/s3/encoding.h"
#include "volume/attributes.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

constexpr uint64_t kSmallestPartBytes = 5 * kMiB;

struct Claimed {
  uint64_t number = 0;
  std::string etag;
  std::optional<Checksum> checksum;
};

// What the upload comes to.
struct Whole {
  std::vector<Part> parts;
  std::vector<PartRecord> part_records;
  Record record;
};

Fault invalid_part(uint64_t number, std::string_view problem) {
  return {400, "InvalidPart", fmt::format("Part {} {}.", number, problem)};
}

std::vector<Claimed> read_claims(std::string_view body) {
  std::vector<Claimed> claims;
  for (const s3::Xml& part : parse_document(body, "CompleteMultipartUpload").children("Part")) {
    const std::optional<uint64_t> number = s3::parse_number(s3::trimmed(part["PartNumber"]));
    if (!number || claims.size() == kMostParts) throw malformed_xml();
    if (!claims.empty() && *number <= claims.back().number)
      throw Fault(400, "InvalidPartOrder", "The parts must be in the order of their numbers.");
    Claimed& claim = claims.emplace_back(Claimed{*number, part["ETag"]});
    for (const Algorithm algorithm : kChecksumAlgorithms) {
      if (std::string text = part[element_of(algorithm)]; !text.empty())
        claim.checksum = {algorithm, std::move(text)};
    }
  }
  if (claims.empty()) throw malformed_xml();
  return claims;
}

std::string join_checksums(const Checksum& kind, std::span<const PartRecord> parts) {
  const bool is_composite = kind.type() == "COMPOSITE";
  std::string joined;
  for (const PartRecord& part : parts) {
    const std::string own = from_base64(part.checksum).value_or("");
    if (is_composite) {
      joined += own;
    } else {
      joined = join_crcs(kind.algorithm, joined, own, part.size);
    }
  }
  if (!is_composite) return s3::to_base64(joined);
  return fmt::format("{}-{}", s3::to_base64(hash_of(kind.algorithm, joined)), parts.size());
}

void check_promises(const Call& call, const Record& record, uint64_t size) {
  if (call.has_header("x-amz-mp-object-size") &&
      s3::parse_number(call.header("x-amz-mp-object-size")) != size)
    throw invalid_request("The parts do not add up to x-amz-mp-object-size.");
  const std::string_view type = call.header("x-amz-checksum-type");
  if (record.checksum && !type.empty() && type != record.checksum->type())
    throw Fault(400, "BadDigest", "The upload was begun with another x-amz-checksum-type.");
  const std::optional<Checksum> promised = checksum_in(call.request.headers);
  if (!promised) return;
  if (!record.checksum || record.checksum->algorithm != promised->algorithm)
    throw invalid_request("The upload was not begun with this kind of checksum.");
  const std::string& own = record.checksum->text;
  if (promised->text != own && promised->text != own.substr(0, own.find('-')))
    throw Fault(400, "BadDigest", "The parts do not have the checksum that was given.");
}

Whole assemble(Scope& scope, const Call& call, const Multipart& upload,
               const std::vector<Claimed>& claims) {
  Whole whole{.record = Record::read(scope, named_inode(scope, upload.inode))};
  std::vector<Part> all = list_parts(scope, upload, 0, kMostParts);
  for (const Claimed& claim : claims) {
    const auto part = std::ranges::lower_bound(all, claim.number, {}, &Part::number);
    if (part == all.end() || part->number != claim.number)
      throw invalid_part(claim.number, "has not been uploaded");
    whole.parts.push_back(*part);
  }
  const std::vector<Record> records = records_of(scope, whole.parts);
  Hasher etags(Algorithm::kMd5);
  uint64_t size = 0;
  for (size_t index = 0; index < claims.size(); ++index) {
    const auto& [number, etag, checksum] = claims[index];
    const Record& own = records[index];
    const std::string text = own.checksum ? own.checksum->text : "";
    if (etag == "*" || !matches_etag(etag, own.etag))
      throw invalid_part(number, "has another ETag");
    if (checksum && checksum->text != text) throw invalid_part(number, "has another checksum");
    const uint64_t bytes = whole.parts[index].inode.size;
    if (bytes < kSmallestPartBytes && index + 1 < claims.size())
      throw Fault(400, "EntityTooSmall",
                  fmt::format("Part {} is under 5 MiB, and not the last.", number));
    etags.update(from_hex(own.etag).value_or(""));
    size += bytes;
    whole.part_records.push_back({number, bytes, whole.record.checksum ? text : ""});
  }
  Record& record = whole.record;
  record.etag = fmt::format("{}-{}", s3::to_hex(etags.finish()), claims.size());
  record.upload = upload.id();
  record.parts = claims.size();
  if (record.checksum) record.checksum->text = join_checksums(*record.checksum, whole.part_records);
  check_promises(call, record, size);
  return whole;
}

// A client that has missed the answer asks again.
Record record_if_completed(Scope& scope, const Call& call, const Key& key, const Multipart& upload,
                           const std::vector<Claimed>& claims) {
  const Trail trail = resolve(scope, key.path);
  if (!trail.exists() || trail.id() != upload.inode) throw no_such_upload();
  const Inode file = named_inode(scope, upload.inode);
  Record record = Record::read(scope, file);
  Hasher etags(Algorithm::kMd5);
  for (const Claimed& claim : claims) {
    std::string etag(s3::trimmed(claim.etag));
    std::erase(etag, '"');
    etags.update(from_hex(etag).value_or(""));
  }
  if (record.upload != upload.id() ||
      record.etag != fmt::format("{}-{}", s3::to_hex(etags.finish()), claims.size()))
    throw no_such_upload();
  check_promises(call, record, file.size);
  return record;
}

}  // namespace

Reply complete_upload(const Call& call) {
  const Multipart upload = upload_of(call);
  const Key key = Key::for_writing(call);
  const std::vector<Claimed> claims = read_claims(call.body);
  Record record;
  const MakeFile join = [&](Edit& edit, Id /*id*/, const Name& name,
                            const Making& making) -> Inode& {
    if (!take_if_open(edit, upload)) throw no_such_upload();
    Whole whole = assemble(edit.reading(), call, upload, claims);
    join_parts(edit, upload, whole.parts);
    put_attribute(edit, upload.inode, kPartsAttribute, encode_parts(whole.part_records));
    record = std::move(whole.record);
    return name_upload(edit, upload.inode, name, making);
  };
  call.use([&](const Open& volume) {
    try {
      put_object(call, *volume, key, {.taken = {upload.inode}}, record, join);
    } catch (const Fault&) {
      if (volume->tables().get([&](Scope& scope) { return is_open(scope, upload); })) throw;
      record = volume->tables().get(
          [&](Scope& scope) { return record_if_completed(scope, call, key, upload, claims); });
    }
  });
  Document document("CompleteMultipartUploadResult");
  document.add("Location", call.target.path)
      .add("Bucket", call.target.bucket)
      .add("Key", call.target.key)
      .add("ETag", record.quoted_etag());
  if (record.checksum)
    document.add(element_of(record.checksum->algorithm), record.checksum->text)
        .add("ChecksumType", record.checksum->type());
  Reply reply = document.reply();
  add_new_version_id(reply, record);
  return reply;
}

}  // namespace headrace::s3_gateway
