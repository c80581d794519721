// Changes to one key's versions, within one operation. Each leaves the latest at the key's path.
#pragma once

#include "frontend/s3/versioning.h"
#include "frontend/s3/versions.h"

namespace headrace::s3_gateway {

// What is drawn and declared before the operation starts.
struct HistoryPlan {
  HistoryPlan(volume::Volume& volume, std::string own_key, Versioning settings);

  std::string key;  // Of a file.
  Versioning versioning;
  volume::Needs needs;
  volume::Id settled;
  volume::Id added;
};

// With the owner of the version that needs it.
struct NoDirectory : volume::Refusal {
  NoDirectory(std::string_view key, const volume::Inode& version)
      : Refusal(ENOENT, key), uid(version.uid), gid(version.gid) {}

  uint32_t uid;
  uint32_t gid;
};

class History {
 public:
  // `name` is the key's, if the caller has entered its directory. Otherwise it is looked for.
  History(volume::Edit& edit, const Call& call, const HistoryPlan& plan,
          std::optional<volume::Name> name = std::nullopt);

  const std::optional<Object>& latest() const { return latest_; }
  std::optional<Object> find(std::string_view id) const;

  // Keeps the latest as it is now. It comes before the path's file is replaced.
  void settle();
  // Keeps the file that has just been made at the path, and writes its record.
  void add_file(const volume::Inode& file, Record& record);

  // Removes any file from the path. Returns the marker's id.
  std::string add_marker();
  // Throws NoDirectory if an earlier one has to come back to a directory that is missing.
  void erase(const Object& version);
  // `change` gets a version's record, and may set its tags and its lock.
  void amend(const Object& version, const std::function<void(Record&)>& change);

 private:
  std::string next_place();
  volume::Id keep(const volume::Inode& file, Record record, volume::Id id);
  void remove_file();
  void restore_newest();

  volume::Edit& edit_;
  const Call& call_;
  const HistoryPlan& plan_;
  std::optional<volume::Name> name_;
  volume::Id nearest_ = volume::kRoot;  // The last directory on the way that exists.
  std::optional<Object> latest_;
};

// One operation on the version that the call names, which it returns. It checks no grant, and the
// user's right to the version is for `change` to check.
Object amend_version(const Call& call,
                     const std::function<void(volume::Edit&, const Object&, Record&)>& change);

}  // namespace headrace::s3_gateway
