// Where the bytes of a PUT, a copy or a form go: an object, or a part of an upload.
#pragma once

#include "frontend/s3/placing.h"
#include "volume/multipart.h"
#include "volume/staging.h"

namespace headrace::s3_gateway {

// The upload that the call names. Checks the grant.
volume::Multipart upload_of(const Call& call);

std::vector<Record> records_of(volume::Scope& scope, std::span<const volume::Part> parts);

// Belongs to one thread at a time, which may wait. Dropping it before a commit leaves nothing.
class Destination {
 public:
  // Refuses what can be seen beforehand to fail, so that a client need not send its bytes.
  explicit Destination(SharedCall call);
  ~Destination();
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;

  const Open& volume() const { return volume_; }
  const Key& key() const { return key_; }
  bool is_part() const { return upload_.has_value(); }
  // The checksum that a part must have.
  std::optional<Algorithm> algorithm() const { return algorithm_; }

  // Advice, before the first bytes.
  void expect(uint64_t bytes);
  void append(std::string_view bytes);
  void pause();

  // Each returns the inode as it was committed.
  volume::Inode commit(Record& record);
  // Without any bytes: it shares those of a file in the same volume.
  volume::Inode commit_clone(Record& record, const volume::Inode& file, Interval range);

 private:
  using Fill = std::function<volume::Inode&(volume::Edit&, volume::Id)>;

  volume::Inode commit_part(volume::Needs needs, Record& record, const Fill& fill);
  void in_same_volume(const std::function<void()>& work) const;

  SharedCall call_;
  Key key_;
  Open volume_;
  std::optional<volume::Multipart> upload_;
  uint32_t number_ = 0;
  std::optional<Algorithm> algorithm_;
  std::unique_ptr<volume::Staging> staging_;
};

}  // namespace headrace::s3_gateway
