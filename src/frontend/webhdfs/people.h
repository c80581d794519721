// Hadoop has names where a volume has numbers. A user's is that of a tenant that has the number,
// or else this host's for it, or else the number. A group's is one of the last two.
#pragma once

#include "node/snapshot.h"

namespace headrace::hdfs_gateway {

// For one request, which it keeps from asking twice.
class People {
 public:
  explicit People(const node::Snapshot& known) : known_(known) {}

  // As JSON.
  const std::string& user(uint32_t uid);
  const std::string& group(uint32_t gid);

  // These throw a Fault.
  uint32_t uid_of(const std::string& name) const;
  static uint32_t gid_of(const std::string& name);

 private:
  const node::Snapshot& known_;
  std::map<uint32_t, std::string> users_;
  std::map<uint32_t, std::string> groups_;
};

}  // namespace headrace::hdfs_gateway
