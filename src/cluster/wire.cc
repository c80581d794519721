#include "cluster/wire.h"

#include <array>
#include <nlohmann/json.hpp>

#include <fmt/format.h>

#include "base/text.h"
#include "cluster/prefix.h"
#include "cluster/settings.h"
#include "intent/intent.h"
#include "store/archive.h"
#include "store/s3/encoding.h"

namespace headrace::cluster {
namespace {

constexpr size_t kMostParameters = 32;
constexpr size_t kLongestPlace = 4096;
constexpr size_t kLongestVersion = 512;

struct Failure {
  Code code;
  std::string_view name;
  int status;
};

constexpr std::array kFailures{
    Failure{Code::kIo, "unavailable", 503},     Failure{Code::kUsage, "usage", 400},
    Failure{Code::kInvalid, "invalid", 400},    Failure{Code::kDenied, "denied", 403},
    Failure{Code::kNotFound, "not_found", 404}, Failure{Code::kExists, "exists", 409},
    Failure{Code::kChanged, "changed", 409},    Failure{Code::kState, "state", 409},
    Failure{Code::kCorrupt, "corrupt", 422},    Failure{Code::kUnsupported, "not_served", 421}};

const Failure& failure_of(Code code) {
  const auto* found = std::ranges::find(kFailures, code, &Failure::code);
  return found == kFailures.end() ? kFailures[0] : *found;
}

}  // namespace

std::string sign(const Key& key, std::string_view method, std::string_view target,
                 std::string_view body, int64_t time_ms) {
  const std::string text = fmt::format("{}\n{}\n{}\n{}", method, target, time_ms,
                                       body.empty() ? "" : s3::to_hex(s3::sha256(body)));
  return fmt::format("Headrace {}:{}:{}", key.access, time_ms,
                     s3::to_hex(s3::hmac_sha256(key.secret, text)));
}

Parameters::Parameters(std::string_view target) {
  const size_t mark = target.find('?');
  for (std::string_view rest = mark == std::string_view::npos ? "" : target.substr(mark + 1);
       !rest.empty();) {
    std::string pair(rest.substr(0, rest.find('&')));
    rest.remove_prefix(std::min(pair.size() + 1, rest.size()));
    std::ranges::replace(pair, '+', ' ');
    const size_t equals = std::min(pair.find('='), pair.size());
    values_[percent_decode(pair.substr(0, equals))] =
        percent_decode(std::string_view(pair).substr(std::min(equals + 1, pair.size())));
    if (values_.size() > kMostParameters) throw Error(Code::kUsage, "too many parameters");
  }
}

const std::string& Parameters::text(std::string_view name) const {
  static const std::string none;
  const auto found = values_.find(name);
  return found == values_.end() ? none : found->second;
}

uint64_t Parameters::number(std::string_view name, std::optional<uint64_t> otherwise) const {
  const auto value = has(name) ? s3::parse_number(text(name)) : otherwise;
  if (!value) throw Error(Code::kUsage, "{} must be a number, not {}", name, quote(text(name)));
  return *value;
}

std::string target_of(const BlockRequest& request, std::string_view route) {
  std::string target =
      fmt::format("{}?place={}&version={}&size={}&offset={}&length={}", route,
                  percent_encode(request.object.place, "/:"),
                  percent_encode(request.object.version), request.object.size,
                  (request.index * kBlockBytes) + request.range.begin, request.range.size());
  if (!request.zone.empty()) target += "&zone=" + percent_encode(request.zone);
  if (request.copies > 0) target += fmt::format("&copies={}", request.copies);
  if (request.rechecks) target += "&recheck";
  if (request.refetches) target += "&refetch";
  if (!request.passed.empty())
    target += "&passed=" + percent_encode(fmt::format("{}", fmt::join(request.passed, ",")), ",");
  if (!request.tenant.empty()) target += "&tenant=" + percent_encode(request.tenant);
  if (request.level) target += fmt::format("&level={}", *request.level);
  if (request.is_cached_only) target += "&cached";
  if (request.is_ahead) target += "&ahead";
  if (!request.via.empty()) target += "&via=" + percent_encode(request.via);
  return target;
}

BlockRequest read_block_request(const Parameters& parameters) {
  BlockRequest request{
      .object = {parameters.text("place"), parameters.text("version"), parameters.number("size")},
      .zone = parameters.text("zone"),
      .copies =
          static_cast<uint32_t>(std::min<uint64_t>(parameters.number("copies", 0), kMostCopies)),
      .rechecks = parameters.has("recheck"),
      .refetches = parameters.has("refetch"),
      .tenant = parameters.text("tenant"),
      .is_cached_only = parameters.has("cached"),
      .is_ahead = parameters.has("ahead"),
      .via = parameters.text("via")};
  request.passed = split_list(parameters.text("passed").substr(0, kLongestPlace));
  if (parameters.has("level"))
    request.level = static_cast<uint32_t>(std::min<uint64_t>(parameters.number("level"), 64));
  const ObjectVersion& object = request.object;
  if (object.place.empty() || object.place.size() > kLongestPlace || object.version.empty() ||
      object.version.size() > kLongestVersion) {
    throw Error(Code::kUsage, "a read needs a place of up to {} bytes, and a version of up to {}",
                kLongestPlace, kLongestVersion);
  }
  const uint64_t offset = parameters.number("offset");
  const uint64_t length = parameters.number("length");
  request.index = offset / kBlockBytes;
  request.range = {offset % kBlockBytes,
                   (offset % kBlockBytes) + std::min(length, 2 * kBlockBytes)};
  if (length == 0 || offset >= object.size || request.range.end > object.bytes_in(request.index)) {
    throw Error(Code::kUsage, "{}: a read must lie within the object, and within one block of {}",
                printable(object.place), format_size(kBlockBytes));
  }
  return request;
}

ObjectVersion version_of(const ObjectInfo& object, std::string place) {
  return {std::move(place),
          object.changed_ns == 0 ? object.version
                                 : fmt::format("{}@{}", object.version, object.changed_ns),
          object.size};
}

ObjectInfo info_of(const ObjectVersion& object) {
  ObjectInfo info{std::string(split_typed(object.place).key), object.size, object.version};
  const size_t mark = object.place.starts_with('/') ? object.version.find('@') : std::string::npos;
  if (mark == std::string::npos) return info;
  info.changed_ns =
      static_cast<int64_t>(s3::parse_number(info.version.substr(mark + 1)).value_or(0));
  info.version.resize(mark);
  return info;
}

Json as_json(const ObjectInfo& object) {
  return {{"key", percent_encode(object.key, "/:")},
          {"size", object.size},
          {"version", version_of(object, "").version},
          {"folder", object.is_folder},
          {"modified_ms", std::max<int64_t>(object.modified_ms, 0)}};
}

ObjectInfo read_object(const Field& field) {
  const std::string key = percent_decode(field["key"].text());
  ObjectInfo object = info_of({key, field["version"].text(), field["size"].integer()});
  object.key = key;
  object.is_folder = field["folder"].boolean();
  object.modified_ms = static_cast<int64_t>(field["modified_ms"].integer());
  return object;
}

Json as_json(const StoredChecksums& checksums) {
  Json root = {{"md5", checksums.md5}};
  if (checksums.crc32c) root["crc32c"] = *checksums.crc32c;
  if (checksums.crc32) root["crc32"] = *checksums.crc32;
  if (checksums.crc64nvme) root["crc64nvme"] = *checksums.crc64nvme;
  return root;
}

StoredChecksums read_checksums(const Field& field) {
  StoredChecksums sums{.md5 = field["md5"].text()};
  if (const auto sum = field.find("crc32c")) sums.crc32c = static_cast<uint32_t>(sum->integer());
  if (const auto sum = field.find("crc32")) sums.crc32 = static_cast<uint32_t>(sum->integer());
  if (const auto sum = field.find("crc64nvme")) sums.crc64nvme = sum->integer();
  return sums;
}

int status_of(Code code) { return failure_of(code).status; }

Json as_json(const Error& error) {
  Json root{
      {"code", failure_of(error.code()).name}, {"error", error.what()}, {"hint", error.hint()}};
  if (is_frozen(error)) root["errno"] = error.errno_value();
  return root;
}

Error error_of(const Response& response) {
  if (response.status == 0) return {Code::kIo, "{}", response.problem};
  try {
    const Field root = Field::parse(response.body, "a node's answer", Code::kIo);
    const auto* found = std::ranges::find(kFailures, root["code"].text(), &Failure::name);
    const auto number = root.find("errno");
    return Error(found == kFailures.end() ? Code::kIo : found->code, "{}", root["error"].text())
        .with_hint(root["hint"].text())
        .with_errno(number ? static_cast<int>(number->integer(0, 4095)) : 0);
  } catch (const Error&) {
    const bool is_ours = response.status == 413 || response.status == 431;
    return {is_ours ? Code::kUsage : Code::kIo, "a node answered {}: {}", response.status,
            quote(response.body)};
  }
}

}  // namespace headrace::cluster
