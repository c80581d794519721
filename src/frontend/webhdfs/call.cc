#include "frontend/webhdfs/call.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"

namespace headrace::hdfs_gateway {
namespace {

constexpr const char* kJson = "application/json";

std::optional<int64_t> number_in(std::string_view text, int base) {
  int64_t number = 0;
  const auto [end, problem] = std::from_chars(text.begin(), text.end(), number, base);
  return problem == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string Call::text(std::string_view parameter) const {
  const auto found =
      std::ranges::find_if(query, [&](const auto& one) { return one.first == parameter; });
  return found == query.end() ? "" : found->second;
}

std::string Call::required(std::string_view parameter) const {
  std::string value = text(parameter);
  if (value.empty()) throw invalid_parameter(parameter, "it is missing");
  return value;
}

bool Call::flag(std::string_view parameter, bool otherwise) const {
  const std::string value = lower_case(text(parameter));
  if (value.empty()) return otherwise;
  if (value != "true" && value != "false")
    throw invalid_parameter(parameter, quote(value) + " is neither true nor false");
  return value == "true";
}

std::optional<int64_t> Call::number(std::string_view parameter, int64_t least) const {
  const std::string value = text(parameter);
  if (value.empty() || value == "null") return std::nullopt;
  const std::optional<int64_t> parsed = number_in(value, 10);
  if (!parsed || *parsed < least)
    throw invalid_parameter(parameter,
                            fmt::format("{} is no number from {} up", quote(value), least));
  return parsed;
}

std::optional<uint32_t> Call::permissions() const {
  const std::string value = text("permission");
  if (value.empty()) return std::nullopt;
  const std::optional<int64_t> parsed = number_in(value, 8);
  if (!parsed || *parsed < 0 || *parsed > (S_ISVTX | ACCESSPERMS))
    throw invalid_parameter("permission", quote(value) + " is not octal, from 0 to 1777");
  return static_cast<uint32_t>(*parsed);
}

void Call::use(const std::function<void(const Open&)>& work) const {
  if (location.is_top()) throw Fault(Thrown::kUnsupported, "/ only lists the volumes.");
  gateway.volumes().use(location.volume, work);
}

void Call::use_to_add(const std::function<void(const Open&)>& work) const {
  try {
    use(work);
  } catch (const gateway::NoSuchVolume& error) {
    throw Fault(Thrown::kAccessControl,
                "Permission denied: {}. A top directory is made by `headrace volume create`.",
                error.what());
  }
}

Reply Call::second_step() const {
  const bool is_secure = gateway.has_tls() || request.header("x-forwarded-proto") == "https";
  const std::optional<Url> here =
      parse_url(fmt::format("{}://{}", is_secure ? "https" : "http", request.header("host")));
  if (!here) throw Fault(Thrown::kIllegalArgument, "The header Host names no host.");
  std::string url =
      fmt::format("{}{}{}?", here->origin(), kPrefix, percent_encode(location.shown(), "/"));
  for (const auto& [name, value] : query) {
    if (name != "data" && name != "noredirect")
      url += fmt::format("{}={}&", percent_encode(name), percent_encode(value));
  }
  url += "data=true";
  if (flag("noredirect")) return json_reply(fmt::format(R"({{"Location":{}}})", json_text(url)));
  return {.status = 307, .headers = {{"Location", std::move(url)}}};
}

void Call::answer(Reply reply) const {
  // The Hadoop inside Spark 4.3 lacks a class that it needs to parse a type, and does without one.
  if (is_from_java())
    std::erase(reply.headers, std::pair<std::string, std::string>("Content-Type", kJson));
  reply.headers.emplace_back("Cache-Control", "no-cache");
  reply.headers.emplace_back("X-Content-Type-Options", "nosniff");
  respond(std::move(reply));
}

void Call::fail(const std::exception_ptr& failure) const {
  const Fault fault = fault_of(failure, location.shown());
  const std::string_view java = fault.java_class();
  Reply reply = json_reply(
      fmt::format(R"({{"RemoteException":{{"exception":"{}","javaClassName":"{}","message":{}}}}})",
                  java.substr(java.find_last_of(".$") + 1), java, json_text(fault.what())));
  reply.status = fault.status();
  if (reply.status == 401) reply.headers.emplace_back("WWW-Authenticate", "Delegation");
  if (reply.status == 401 || fault.thrown() == Thrown::kAccessControl ||
      fault.thrown() == Thrown::kInvalidToken) {
    ++gateway.counters().refusals;
  }
  answer(std::move(reply));
}

volume::Inode inode_of(const Call& call, const volume::Volume& volume, Right right) {
  return volume.tables().get(
      [&](volume::Scope& scope) { return find(scope, call.caller, call.location, right).inode; });
}

std::string json_text(std::string_view text) {
  std::string json = "\"";
  while (!text.empty()) {
    const std::string_view from = text;
    const char32_t character = gateway::take_character(text);
    if (character == gateway::kNoCharacter) {
      json += "\\ufffd";
    } else if (character < ' ' || character == '"' || character == '\\') {
      json += fmt::format("\\u{:04x}", static_cast<unsigned>(character));
    } else {
      json += from.substr(0, from.size() - text.size());
    }
  }
  return json + '"';
}

Reply json_reply(std::string body) {
  return {.headers = {{"Content-Type", kJson}}, .body = std::move(body)};
}

Reply boolean_reply(bool value) { return json_reply(fmt::format(R"({{"boolean":{}}})", value)); }

Fault invalid_parameter(std::string_view parameter, std::string_view problem) {
  return {Thrown::kIllegalArgument, R"(Invalid value for webhdfs parameter "{}": {})", parameter,
          problem};
}

}  // namespace headrace::hdfs_gateway
