// Any bytes, as what a client sends to the S3 gateway: a chunked body, a form, XML, a URL and its
// signature. The first says how a body is cut into reads, which must not change what is found.
#include "frontend/s3/conditions.h"
#include "frontend/s3/document.h"
#include "frontend/s3/fault.h"
#include "frontend/s3/form_parser.h"
#include "frontend/s3/form_policy.h"
#include "fuzz.h"
#include "store/s3/encoding.h"

namespace headrace {
namespace {

using namespace s3_gateway;

std::optional<std::string> unless_refused(const std::function<std::string()>& read) {
  try {
    return read();
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string chunks_in(std::string_view bytes, size_t at_once) {
  ChunkDecoder decoder(std::nullopt);
  std::string found;
  for (size_t at = 0; at < bytes.size(); at += at_once)
    decoder.add(bytes.substr(at, at_once), [&](std::string_view some) { found += some; });
  for (const auto& [name, value] : decoder.finish()) found.append(name).append(value);
  require(found.size() <= bytes.size());
  return found;
}

std::string form_in(std::string_view bytes, size_t at_once) {
  std::string found;
  FormParser parser("multipart/form-data; boundary=b",
                    {[&](const Headers& fields, const std::string& name) {
                       found = Record{.headers = fields}.encode() + name;
                     },
                     [&](std::string_view some) { found += some; }});
  for (size_t at = 0; at < bytes.size(); at += at_once) parser.add(bytes.substr(at, at_once));
  parser.finish();
  return found;
}

// The lines are a target, and the values of some headers. No signature may pass.
std::string request_in(std::string_view bytes) {
  const std::vector<std::string_view> lines = split_at('\n', bytes);
  Incoming request{.method = "PUT", .target = std::string(lines.empty() ? "" : lines[0])};
  size_t next = 1;
  for (const char* name :
       {"authorization", "x-amz-date", "x-amz-content-sha256", "host", "date", "x-amz-tagging"}) {
    if (next < lines.size()) request.headers[name] = lines[next++];
  }
  node::Snapshot known;
  known.keys["a"] = std::make_shared<node::Tenant>(node::Tenant{.key = {"a", "secret"}});
  require(!authenticate(request, Target::parse(request, {}), {known, 1'369'353'600'000}).tenant);
  const std::string stored = Record::from_request(request.headers).encode();
  require(Record::decode(stored).encode() == stored);
  return stored;
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const size_t at_once = 1 + static_cast<uint8_t>(input.front()) % 32;
  input.remove_prefix(1);
  for (const auto& read : {chunks_in, form_in})
    require(unless_refused([&] { return read(input, at_once); }) ==
            unless_refused([&] { return read(input, input.size()); }));
  const std::string echoed = parse_document(Document("A").add("B", input).reply().body, "A")["B"];
  require(is_xml_text(echoed) && (echoed == input || !is_xml_text(input)));
  const Interval range = parse_range(input, 100).value_or(Interval());
  require(range.begin <= range.end && range.end <= 100);
  unless_refused([&] { return parse_document(input, "Delete").child("Object")["Key"]; });
  unless_refused([&] { return Record::decode(input).etag; });
  unless_refused(
      [&] { return std::to_string(check_policy({{"policy", s3::to_base64(input)}}, 0).end); });
  unless_refused([&] { return request_in(input); });
}

}  // namespace headrace
