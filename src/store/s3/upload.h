// The requests that write one object: a PUT, or the steps of a multipart upload.
//
// A request may take effect though its answer is lost, and its repeat is then refused. So every
// object carries a random id in its metadata, which tells a writer whether the object is its own.
#pragma once

#include "store/s3/bucket.h"
#include "store/store.h"

namespace headrace::s3 {

struct Part {
  uint64_t size = 0;
  uint32_t crc = 0;
  std::string etag;
};

class Upload {
 public:
  // With no `storage_class`, the server chooses.
  Upload(std::shared_ptr<Bucket> bucket, std::string key, IfExists if_exists,
         std::string storage_class = "");
  // Aborts an upload that was begun and not completed.
  ~Upload();
  Upload(const Upload&) = delete;
  Upload& operator=(const Upload&) = delete;

  void put(std::string_view bytes);

  void begin();
  // Thread-safe. Parts count from 1.
  Part send_part(size_t number, std::string_view bytes) const;
  void complete(std::span<const Part> parts);

  const std::string& key() const { return key_; }
  // Of the object, once it has appeared.
  const std::string& version() const { return version_; }

 private:
  enum class Owner : std::uint8_t { kNobody, kThis, kOther };

  // Whether the server has agreed to a CRC for each part.
  bool begin_with(bool crcs);
  void abort() noexcept;
  Call first_call(std::string method) const;
  void add_checksums(Call& call, std::optional<uint32_t> crc) const;
  void note_crc(const Answer& answer, uint32_t crc) const;
  bool may_refuse_crc(const Answer& answer) const;
  void refuse_if_taken() const;
  // Sends the request that makes the object appear. The answer is a failure only if the reason has
  // nothing to do with who holds the key.
  Answer publish(Call call);
  // After a conflict that has spoilt a multipart upload. Throws unless the object is this one's.
  void await_owner();
  Owner owner();
  Error taken() const { return {Code::kExists, "{}: already exists", key_}; }

  std::shared_ptr<Bucket> bucket_;
  std::string key_;
  IfExists if_exists_;
  std::string storage_class_;
  std::string write_id_;
  std::string version_;
  std::string upload_id_;  // Of an upload that is open.
  bool has_part_crcs_ = false;
  bool has_whole_crc_ = false;
};

}  // namespace headrace::s3
