#include "db/turns.h"
#include "frontend/s3/conditions.h"
#include "frontend/s3/operations.h"
#include "frontend/s3/paging.h"
#include "frontend/s3/versions.h"
#include "store/s3/encoding.h"
#include "volume/attributes.h"

namespace headrace::s3_gateway {
namespace {

// Any more extents, and reading their rows would hold up a server's thread.
constexpr uint64_t kMostExtentsAtOnce = 8;
constexpr Duration kSlowLookUp = std::chrono::milliseconds(5);
constexpr int kRestsForEachWait = 10;

struct Found {
  Object object;
  std::vector<PartRecord> parts;
  std::shared_ptr<gateway::Source> source;
};

Found find(const Call& call, bool wants_parts, bool wants_bytes, bool may_wait = true) {
  allow_key(call.caller, call.target.bucket, call.target.key, Right::kRead);
  Found found;
  call.use([&](const Open& volume) {
    volume->tables().read([&](volume::Scope& scope) {
      found = {find_version(scope, call.caller, call.target)};
      const Object& object = found.object;
      if (!may_wait && wants_bytes && object.inode.extents > kMostExtentsAtOnce)
        throw db::WouldWait();
      if (wants_parts && object.record.parts > 0)
        found.parts =
            decode_parts(read_attribute(scope, object.inode.id, kPartsAttribute).value_or(""));
      if (wants_bytes && object.size() > 0)
        found.source = call.gateway.sources().open(volume, scope, object.inode);
    });
  });
  return found;
}

// Returns the part's range, and adds the headers that are of it alone.
Interval choose_part(Found& found, uint64_t number, Reply& reply) {
  if (number == 0 || number > std::max<size_t>(found.parts.size(), 1))
    throw Fault(400, "InvalidPart", "The object has no such part.");
  if (found.parts.empty()) return {0, found.object.size()};
  reply.headers.emplace_back("x-amz-mp-parts-count", std::to_string(found.parts.size()));
  Interval range;
  for (const PartRecord& part : std::span(found.parts).first(number))
    range = {range.end, range.end + part.size};
  const std::optional<Checksum>& whole = found.object.record.checksum;
  if (whole && !found.parts[number - 1].checksum.empty()) {
    reply.headers.emplace_back(header_of(whole->algorithm), found.parts[number - 1].checksum);
    reply.headers.emplace_back("x-amz-checksum-type", whole->type());
  }
  return range;
}

std::optional<Interval> choose_range(const Call& call, const Object& object) {
  const std::string_view only_if = call.header("if-range");
  if (!only_if.empty() && only_if != object.record.quoted_etag() &&
      only_if != http_date(object.inode.modified.seconds))
    return std::nullopt;
  const std::optional<Interval> range = parse_range(call.header("range"), object.size());
  if (range && range->size() == 0)
    throw Fault(416, "InvalidRange",
                fmt::format("The object has {} bytes, and none of that range.", object.size()));
  return range;
}

void add_headers(const Call& call, const Record& record, Reply& reply) {
  Headers headers = record.headers;
  headers.try_emplace("content-type", "binary/octet-stream");
  for (const char* name : {"cache-control", "content-disposition", "content-encoding",
                           "content-language", "content-type", "expires"}) {
    const std::string* value = call.target.find(fmt::format("response-{}", name));
    if (value == nullptr) continue;
    if (has_line_break(*value)) throw invalid_argument("A header cannot hold a line break.");
    headers[name] = *value;
  }
  for (auto& [name, value] : headers) reply.headers.emplace_back(name, std::move(value));
  if (!record.tags.empty())
    reply.headers.emplace_back("x-amz-tagging-count", std::to_string(record.tags.size()));
  record.lock.describe(reply);
  reply.headers.emplace_back("Accept-Ranges", "bytes");
}

void add_parts(const Call& call, const Found& found, Document& document) {
  const uint64_t after = s3::parse_number(call.header("x-amz-part-number-marker")).value_or(0);
  const size_t most = page_size(s3::parse_number(call.header("x-amz-max-parts")));
  std::span<const PartRecord> parts(
      std::ranges::upper_bound(found.parts, after, {}, &PartRecord::number), found.parts.end());
  document.open("ObjectParts")
      .add("PartsCount", found.parts.size())
      .add("PartNumberMarker", after)
      .add("MaxParts", most)
      .add("IsTruncated", parts.size() > most);
  parts = parts.first(std::min(parts.size(), most));
  if (!parts.empty()) document.add("NextPartNumberMarker", parts.back().number);
  for (const PartRecord& part : parts) {
    document.open("Part").add("PartNumber", part.number).add("Size", part.size);
    if (const std::optional<Checksum>& whole = found.object.record.checksum)
      document.add_unless_empty(element_of(whole->algorithm), part.checksum);
    document.close();
  }
  document.close();
}

Found find_to_send(const Call& call, bool may_wait) {
  const bool has_part = call.target.number("partNumber").has_value();
  if (has_part && call.has_header("range"))
    throw invalid_request("A request has a range or a part's number, and not both.");
  return find(call, has_part, call.request.method != "HEAD", may_wait);
}

// A server's thread that a slow disk has held up leaves the next look-ups to
// others, so that its other connections keep most of its time.
class Stopwatch {
 public:
  Stopwatch() = default;
  ~Stopwatch() {
    if (const Duration took = since(start_); took > kSlowLookUp)
      rests_until() = Clock::now() + (kRestsForEachWait * took);
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

  bool must_rest() const { return start_ < rests_until(); }

 private:
  static Clock::time_point& rests_until() {
    thread_local Clock::time_point until;
    return until;
  }

  Clock::time_point start_ = Clock::now();
};

// None if it would wait for the catalog.
std::optional<Found> find_at_once(const Call& call) {
  const Stopwatch watch;
  // Those two may read many rows.
  if (call.target.has("versionId") || call.target.has("partNumber") || watch.must_rest() ||
      !call.gateway.volumes().is_at_hand(call.target.bucket))
    return std::nullopt;
  const db::Impatience impatience;
  const Interruptible at_any_wait([] { throw db::WouldWait(); });
  try {
    return find_to_send(call, false);
  } catch (const db::WouldWait&) {
    return std::nullopt;
  }
}

Reply reply_with(const Call& call, Found found) {
  const bool is_head = call.request.method == "HEAD";
  const std::optional<uint64_t> part = call.target.number("partNumber");
  Record& record = found.object.record;
  const int64_t modified = found.object.inode.modified.seconds;
  Reply reply{.headers = {{"Last-Modified", http_date(modified)}}};
  add_version_id(reply, found.object);
  if (call.header("x-amz-checksum-mode") != "ENABLED") record.checksum.reset();
  if (!meets_read_conditions(call.request.headers, "", record.etag, modified)) {
    reply.status = 304;
    reply.headers.emplace_back("ETag", record.quoted_etag());
    return reply;
  }
  const uint64_t size = found.object.size();
  const std::optional<Interval> some =
      part ? choose_part(found, *part, reply) : choose_range(call, found.object);
  const Interval range = some.value_or(Interval{0, size});
  if (some && range.size() > 0) {
    reply.status = 206;
    reply.headers.emplace_back("Content-Range",
                               fmt::format("bytes {}-{}/{}", range.begin, range.end - 1, size));
  }
  // A client would hold the bytes that it gets against it.
  if (part ? !found.parts.empty() : some.has_value()) record.checksum.reset();
  add_sums(reply, record);
  add_headers(call, record, reply);
  if (is_head) reply.headers.emplace_back("Content-Length", std::to_string(range.size()));
  if (found.source) call.gateway.send(reply, call.owner(), std::move(found.source), range);
  return reply;
}

}  // namespace

// Handing a small request to another thread and back costs a quarter of its time.
void get_object(const SharedCall& call) {
  std::optional<Found> found = find_at_once(*call);
  if (found && (!found->source || gateway::Sources::is_in_memory(*found->source))) {
    call->answer(reply_with(*call, std::move(*found)));
    return;
  }
  later(call, gateway::Work::kRead, [found = std::move(found)](const SharedCall& own) mutable {
    own->answer(reply_with(*own, found ? std::move(*found) : find_to_send(*own, true)));
  });
}

Reply get_attributes(const Call& call) {
  const std::vector<std::string_view> names = split_at(',', call.header("x-amz-object-attributes"));
  const auto wants = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  if (names.empty()) throw invalid_request("The header x-amz-object-attributes is missing.");
  const Found found = find(call, wants("ObjectParts"), false);
  const Record& record = found.object.record;
  Document document("GetObjectAttributesResponse");
  if (wants("ETag")) document.add("ETag", record.etag);
  if (wants("Checksum") && record.checksum) {
    document.open("Checksum")
        .add(element_of(record.checksum->algorithm), record.checksum->text)
        .add("ChecksumType", record.checksum->type())
        .close();
  }
  if (!found.parts.empty()) add_parts(call, found, document);
  if (wants("StorageClass")) document.add("StorageClass", "STANDARD");
  if (wants("ObjectSize")) document.add("ObjectSize", found.object.size());
  Reply reply = document.reply();
  reply.headers.emplace_back("Last-Modified", http_date(found.object.inode.modified.seconds));
  add_version_id(reply, found.object);
  return reply;
}

}  // namespace headrace::s3_gateway
