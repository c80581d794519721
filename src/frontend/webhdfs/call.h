// One request, from its head to its answer. It belongs to one thread at a time.
#pragma once

#include "frontend/gateway/gateway.h"
#include "frontend/gateway/text.h"
#include "frontend/webhdfs/fault.h"
#include "frontend/webhdfs/location.h"

namespace headrace::hdfs_gateway {

using gateway::Open;

inline constexpr std::string_view kPrefix = "/webhdfs/v1";
inline constexpr uint64_t kBlockBytes = 128 * kMiB;

enum class Proof : std::uint8_t { kNone, kKey, kToken };

struct Call {
  gateway::Gateway& gateway;
  Incoming request;
  Respond respond;
  Location location;
  gateway::Query query;  // Its names are in lower case.
  gateway::Caller caller;
  Proof proof = Proof::kNone;

  // Empty if it is absent. The others throw a Fault for a value that does not fit.
  std::string text(std::string_view parameter) const;
  std::string required(std::string_view parameter) const;
  bool flag(std::string_view parameter, bool otherwise = false) const;
  std::optional<int64_t> number(std::string_view parameter, int64_t least = 0) const;
  std::optional<uint32_t> permissions() const;

  // As Hadoop's client is.
  bool is_from_java() const { return request.header("user-agent").starts_with("Java/"); }
  // Whose share of the threads it takes.
  const std::string& owner() const { return caller.tenant->name; }

  // With the location's volume.
  void use(const std::function<void(const Open&)>& work) const;
  // The same for one that adds to it. It says why if there is none.
  void use_to_add(const std::function<void(const Open&)>& work) const;

  // Bytes move in a second request, to which the first is sent on.
  bool is_first_step() const { return !flag("data"); }
  Reply second_step() const;

  // One of these two is called, once.
  void answer(Reply reply) const;
  void fail(const std::exception_ptr& failure) const;
};

using SharedCall = std::shared_ptr<Call>;

// At the call's own location. Throws a Fault if there is none.
volume::Inode inode_of(const Call& call, const volume::Volume& volume, Right right);

// In quotes. What is not UTF-8 becomes U+FFFD.
std::string json_text(std::string_view text);
Reply json_reply(std::string body);
Reply boolean_reply(bool value);

Fault invalid_parameter(std::string_view parameter, std::string_view problem);

}  // namespace headrace::hdfs_gateway
