// Those of the namespace "user", which are a mount's too.
#include "base/text.h"
#include "frontend/gateway/spool.h"
#include "frontend/webhdfs/operations.h"
#include "store/s3/encoding.h"
#include "volume/attributes.h"

namespace headrace::hdfs_gateway {
namespace {

using namespace volume;
using gateway::Spool;

constexpr std::string_view kNamespace = "user.";

std::string checked_name(const std::string& name) {
  if (lower_case(name.substr(0, kNamespace.size())) != kNamespace ||
      name.size() == kNamespace.size() || name.find('\0') != std::string::npos) {
    throw Fault(Thrown::kHadoopIllegalArgument,
                "An XAttr name must be prefixed with user, followed by a '.'");
  }
  return fmt::format("{}{}", kNamespace, name.substr(kNamespace.size()));
}

std::string decode(const std::string& value) {
  if (value.size() >= 2 && value.starts_with('"') && value.ends_with('"'))
    return value.substr(1, value.size() - 2);
  const std::string prefix = lower_case(value.substr(0, 2));
  if (prefix != "0x" && prefix != "0s") return value;
  const auto bytes = prefix == "0x" ? gateway::from_hex(lower_case(value.substr(2)))
                                    : gateway::from_base64(value.substr(2));
  if (!bytes) throw invalid_parameter("xattr.value", "it is not encoded as its first letters say");
  return *bytes;
}

std::string encode(const std::string& bytes, const std::string& encoding) {
  if (encoding == "hex") return "0x" + s3::to_hex(bytes);
  // Text could not carry other bytes.
  if (encoding == "base64" || !gateway::is_utf8(bytes)) return "0s" + s3::to_base64(bytes);
  return '"' + bytes + '"';
}

Id readable(const Call& call, const Volume& volume) {
  const Inode inode = inode_of(call, volume, Right::kRead);
  check_access(call.caller.user, inode, kMayRead);
  return inode.id;
}

Id writable(const Call& call, const Volume& volume) {
  const Inode inode = inode_of(call, volume, Right::kWrite);
  const bool is_sticky = inode.is_directory() && (inode.mode & S_ISVTX) != 0;
  if (is_sticky && !call.caller.user.owns(inode)) throw Refusal(EPERM, inode.name);
  check_access(call.caller.user, inode, kMayWrite);
  return inode.id;
}

std::vector<std::string> names_of(const Volume& volume, Id id) {
  std::vector<std::string> names = list_attributes(volume, id);
  std::erase_if(names, [](const std::string& name) { return !name.starts_with(kNamespace); });
  return names;
}

std::string value_of(const Volume& volume, Id id, const std::string& name) {
  auto value = volume.tables().get([&](Scope& scope) { return read_attribute(scope, id, name); });
  if (!value) throw Fault(Thrown::kNoAttribute, "The attribute {} was not found.", quote(name));
  return std::move(*value);
}

}  // namespace

Reply get_xattrs(const Call& call) {
  std::vector<std::string> asked;
  for (const auto& [parameter, value] : call.query) {
    if (parameter == "xattr.name") asked.push_back(checked_name(value));
  }
  const std::string encoding = lower_case(call.text("encoding"));
  // DistCp asks the top whether there are such things.
  if (call.location.is_top()) return json_reply(R"({"XAttrs":[]})");
  Spool spool;
  spool.add(R"({"XAttrs":[)");
  call.use([&](const Open& volume) {
    const Id id = readable(call, *volume);
    std::string_view comma;
    for (const std::string& name : asked.empty() ? names_of(*volume, id) : asked) {
      spool.add(fmt::format(R"({}{{"name":{},"value":{}}})", std::exchange(comma, ","),
                            json_text(name),
                            json_text(encode(value_of(*volume, id, name), encoding))));
    }
  });
  spool.add("]}");
  return std::move(spool).finish(json_reply(""));
}

Reply list_xattrs(const Call& call) {
  std::string json;
  call.use([&](const Open& volume) {
    for (const std::string& name : names_of(*volume, readable(call, *volume)))
      json += (json.empty() ? "" : ",") + json_text(name);
  });
  return json_reply(fmt::format(R"({{"XAttrNames":{}}})", json_text("[" + json + "]")));
}

Reply set_xattr(const Call& call) {
  const std::string name = checked_name(call.required("xattr.name"));
  const std::string value = decode(call.text("xattr.value"));
  const std::string flags = lower_case(call.required("flag"));
  const bool creates = flags.find("create") != std::string::npos;
  const bool replaces = flags.find("replace") != std::string::npos;
  if (!creates && !replaces) throw invalid_parameter("flag", "it must be CREATE, REPLACE or both");
  Setting how = creates ? Setting::kCreate : Setting::kReplace;
  if (creates && replaces) how = Setting::kAny;
  try {
    call.use([&](const Open& volume) {
      set_attribute(*volume, writable(call, *volume), name, value, how);
    });
  } catch (const Refusal& refusal) {
    if (refusal.errno_value() != EEXIST) throw;
    throw Fault(Thrown::kIo, "XAttr: {} already exists. The REPLACE flag must be specified.", name);
  }
  return {};
}

Reply remove_xattr(const Call& call) {
  const std::string name = checked_name(call.required("xattr.name"));
  call.use([&](const Open& volume) { remove_attribute(*volume, writable(call, *volume), name); });
  return {};
}

}  // namespace headrace::hdfs_gateway
