// Multipart uploads, but for their parts and their completion. An upload's record is the one that
// its object will have, with a checksum that is empty, or "-" if it will be of the parts'
// checksums.
#include "frontend/s3/destination.h"
#include "frontend/s3/operations.h"
#include "frontend/s3/paging.h"
#include "frontend/s3/versioning.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

std::optional<Checksum> checksum_to_be(const Call& call) {
  const std::string_view name = call.header("x-amz-checksum-algorithm");
  std::string_view type = call.header("x-amz-checksum-type");
  if (name.empty() && type.empty()) return std::nullopt;
  if (name.empty()) throw invalid_request("x-amz-checksum-type needs x-amz-checksum-algorithm.");
  const Algorithm algorithm = algorithm_named(name);
  if (type.empty()) type = algorithm == Algorithm::kCrc64Nvme ? "FULL_OBJECT" : "COMPOSITE";
  if (type == "COMPOSITE" && algorithm != Algorithm::kCrc64Nvme) return Checksum{algorithm, "-"};
  if (type == "FULL_OBJECT" && is_crc(algorithm)) return Checksum{algorithm, ""};
  throw invalid_request(
      fmt::format("A {} cannot be of that x-amz-checksum-type.", name_of(algorithm)));
}

struct UploadsPage {
  std::vector<Multipart> entries;  // One with no inode is a common prefix.
  bool is_truncated = false;
};

UploadsPage read_uploads(Scope& scope, const Paging& paging, std::string key, std::string id) {
  UploadsPage page;
  while (true) {
    // No key of a group follows this.
    if (const std::string_view group = paging.group_of(key);
        key.starts_with(paging.prefix) && !group.empty())
      key = std::string(group) + '\xff';
    const std::vector<Multipart> some =
        list_multiparts(scope, paging.prefix, key, id, paging.most + 1);
    if (some.empty()) return page;
    for (const Multipart& upload : some) {
      page.is_truncated = page.entries.size() == paging.most;
      if (page.is_truncated) return page;
      key = upload.key;
      id = upload.id();
      const std::string_view group = paging.group_of(key);
      page.entries.push_back(group.empty() ? upload : Multipart{std::string(group)});
      if (!group.empty()) break;
    }
  }
}

}  // namespace

Reply create_upload(const Call& call) {
  const Key key = Key::for_writing(call);
  if (key.is_directory)
    throw invalid_argument("A key that ends in '/' is a directory, and holds no bytes.");
  Record record = Record::from_request(call.request.headers);
  record.checksum = checksum_to_be(call);
  if (record.lock.is_set()) call.ask(Versioning::read).check_lock();
  Multipart upload;
  call.use([&](const Open& volume) {
    const Id id = new_id(*volume, admit_early(*volume, key.path, 1, call.caller.user), S_IFREG);
    volume->session().run({}, [&](Edit& edit) {
      upload = begin_multipart(edit, id, call.target.key);
      edit.change(id).uid = call.caller.user.uid;
      record.write(edit, edit.take(id));
    });
  });
  Reply reply = Document("InitiateMultipartUploadResult")
                    .add("Bucket", call.target.bucket)
                    .add("Key", call.target.key)
                    .add("UploadId", upload.id())
                    .reply();
  if (record.checksum) {
    reply.headers.emplace_back("x-amz-checksum-algorithm", name_of(record.checksum->algorithm));
    reply.headers.emplace_back("x-amz-checksum-type", record.checksum->type());
  }
  return reply;
}

Reply abort_upload(const Call& call) {
  const Multipart upload = upload_of(call);
  call.use([&](const Open& volume) {
    volume->session().run({.taken = {upload.inode}}, [&](Edit& edit) {
      if (!take_if_open(edit, upload)) throw no_such_upload();
      abort_multipart(edit, upload);
    });
  });
  return {.status = 204};
}

Reply list_uploads(const Call& call) {
  const Paging paging = Paging::of(call, "max-uploads");
  const std::string key = call.target.text("key-marker");
  const std::string id = call.target.text("upload-id-marker");
  const UploadsPage page =
      call.ask([&](Scope& scope) { return read_uploads(scope, paging, key, id); });
  Document document("ListMultipartUploadsResult");
  document.add("Bucket", call.target.bucket)
      .add("Prefix", paging.shown(paging.prefix))
      .add("KeyMarker", paging.shown(key))
      .add("UploadIdMarker", id)
      .add("MaxUploads", paging.most)
      .add("IsTruncated", page.is_truncated && paging.most > 0);
  paging.describe(document);
  if (page.is_truncated && paging.most > 0)
    document.add("NextKeyMarker", paging.shown(page.entries.back().key))
        .add("NextUploadIdMarker", page.entries.back().id());
  for (const Multipart& upload : page.entries) {
    if (upload.inode == 0) continue;
    document.open("Upload")
        .add("Key", paging.shown(upload.key))
        .add("UploadId", upload.id())
        .add_owner("Initiator")
        .add_owner()
        .add("StorageClass", "STANDARD")
        .add("Initiated", iso_date(Time::from_ns(upload.begun_ns).seconds))
        .close();
  }
  for (const Multipart& group : page.entries) {
    if (group.inode == 0)
      document.open("CommonPrefixes").add("Prefix", paging.shown(group.key)).close();
  }
  return document.reply();
}

Reply list_upload_parts(const Call& call) {
  const Multipart upload = upload_of(call);
  const size_t most = page_size(call.target.number("max-parts"));
  const auto after = static_cast<uint32_t>(
      std::min<uint64_t>(call.target.number("part-number-marker").value_or(0), kMostParts));
  return call.ask([&](Scope& scope) {
    if (!is_open(scope, upload)) throw no_such_upload();
    std::vector<Part> parts = list_parts(scope, upload, after, most + 1);
    Document document("ListPartsResult");
    document.add("Bucket", call.target.bucket)
        .add("Key", upload.key)
        .add("UploadId", upload.id())
        .add_owner("Initiator")
        .add_owner()
        .add("StorageClass", "STANDARD")
        .add("PartNumberMarker", after)
        .add("MaxParts", most)
        .add("IsTruncated", parts.size() > most);
    if (const auto checksum = Record::read(scope, named_inode(scope, upload.inode)).checksum)
      document.add("ChecksumAlgorithm", name_of(checksum->algorithm))
          .add("ChecksumType", checksum->type());
    parts.resize(std::min(parts.size(), most));
    if (!parts.empty()) document.add("NextPartNumberMarker", parts.back().number);
    const std::vector<Record> records = records_of(scope, parts);
    for (size_t index = 0; index < parts.size(); ++index) {
      const Inode& part = parts[index].inode;
      document.open("Part")
          .add("PartNumber", parts[index].number)
          .add("LastModified", iso_date(part.modified.seconds))
          .add("ETag", records[index].quoted_etag())
          .add("Size", part.size);
      if (const auto& checksum = records[index].checksum)
        document.add(element_of(checksum->algorithm), checksum->text);
      document.close();
    }
    return document.reply();
  });
}

}  // namespace headrace::s3_gateway
