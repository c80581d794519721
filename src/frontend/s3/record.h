// What S3 knows of an object and a file system does not. It is kept in an attribute of the inode,
// and so moves with the file. docs/formats.md describes it.
#pragma once

#include "frontend/s3/lock.h"
#include "frontend/s3/payload.h"
#include "volume/edit.h"

namespace headrace::s3_gateway {

inline constexpr std::string_view kRecordAttribute = "headrace.s3";
inline constexpr std::string_view kPartsAttribute = "headrace.s3.parts";

using Tags = std::map<std::string, std::string>;

struct Record {
  // These are of one version of the content. Another protocol may have changed it since.
  uint64_t version = 0;
  std::string etag;  // Without its quotes.
  std::optional<Checksum> checksum;
  std::string upload;  // The id of the one that made it.
  uint64_t parts = 0;
  // The version that has this content. Another key's may have the same place.
  std::string kept;
  volume::Id kept_inode = 0;
  Lock lock;  // Of a kept version, or of an upload.

  Headers headers;  // Such as content-type, and x-amz-meta-*.
  Tags tags;

  std::string encode() const;
  // Throws kCorrupt, or kUnsupported for a later release's.
  static Record decode(std::string_view text);

  // As it holds for the inode now, given the attribute if there is one.
  static Record of(const volume::Inode& inode, const std::optional<std::string>& stored);
  static Record read(volume::Scope& scope, const volume::Inode& inode);
  // For the inode's present version.
  void write(volume::Edit& edit, const volume::Inode& inode);

  // The headers, the tags and the lock that a request gives an object. Throws a Fault.
  static Record from_request(const Headers& headers);

  std::string quoted_etag() const { return '"' + etag + '"'; }
};

// Of an object that was uploaded in parts.
struct PartRecord {
  uint64_t number = 0;
  uint64_t size = 0;
  std::string checksum;  // By the object's algorithm, or empty.
};

std::string encode_parts(std::span<const PartRecord> parts);
std::vector<PartRecord> decode_parts(std::string_view text);

// Throws a Fault for more than `most`, a repeated key, or one that is too long.
Tags checked_tags(const std::vector<std::pair<std::string, std::string>>& pairs, size_t most);

}  // namespace headrace::s3_gateway
