// NFS has no `open`, so permissions are checked at each call. An owner always passes, since it may
// have opened the file before it took its own rights away.
#include "frontend/nfs/records.h"
#include "frontend/nfs/request.h"
#include "volume/names.h"

namespace headrace::nfs {
namespace {

using namespace volume;

constexpr uint32_t kUnstable = 0;
constexpr uint32_t kFileSync = 2;
// A client asks for the rest.
constexpr uint64_t kLargestPendingRead = 128 * kKiB;
// A whole piece, since the kernel reads ahead far only within one descriptor.
constexpr uint64_t kAheadBytes = 8 * kMiB;
constexpr uint64_t kStepsAhead = 3;
constexpr uint64_t kFirstBytes = 2 * kMiB;  // A client that reads so many is taken to want more.
constexpr unsigned kMostAhead = 16;

void check_file(const Request& request, const Inode& file, unsigned right) {
  if (file.links == 0) throw Refusal(ESTALE, file.name);
  if (!file.is_file()) throw Refusal(file.is_directory() ? EISDIR : EINVAL, file.name);
  // To run a program, a client must read it.
  if (request.user.owns(file) || (right == kMayRead && may(request.user, file, kMaySearch))) return;
  check_access(request.user, file, right);
}

Interval range_in(const WireRange& asked, const Inode& file, uint64_t most) {
  const uint64_t begin = std::min(asked.offset, file.size);
  return {begin, begin + std::min({uint64_t{asked.count}, most, file.size - begin})};
}

Inode read_pending(Request& request, const WireRange& asked, File& open) {
  Inode file = request.inode();
  check_file(request, file, kMayRead);
  const Interval range = range_in(asked, file, kLargestPendingRead);
  const auto bytes = std::make_shared<std::string>(range.size(), '\0');
  bytes->resize(open.read(range.begin, *bytes));
  if (bytes->size() < range.size()) file.size = range.begin + bytes->size();  // It has been cut.
  request.data = {.bytes = *bytes, .file = {.owner = bytes}};
  return file;
}

// A client may send one READ at a time. So while it takes these bytes, later ones are fetched from
// the disk and verified.
void look_ahead(const Request& request, const std::shared_ptr<gateway::Source>& source,
                const Inode& file, Interval read) {
  static std::array<std::atomic<uint64_t>, 1024> last_ends;
  const bool goes_on = last_ends.at(file.id % last_ends.size()).exchange(read.end) == read.begin;
  const uint64_t step = read.end / kAheadBytes;
  const bool starts = read.begin < kFirstBytes && read.end >= kFirstBytes;
  const uint64_t end = (step + kStepsAhead + 1) * kAheadBytes;
  const Interval later{starts ? read.end : end - kAheadBytes, std::min(end, file.size)};
  const bool is_due = starts || step != read.begin / kAheadBytes;
  if (!goes_on || !is_due || later.begin >= later.end) return;
  static std::atomic<unsigned> under_way{0};
  if (under_way >= kMostAhead) return;
  ++under_way;
  const auto task = [&sources = request.gateway.sources(), source, later] {
    try {
      for (Interval rest = later; rest.size() > 0;)
        rest.begin += sources.piece(*source, rest).size();
    } catch (...) {  // NOLINT(bugprone-empty-catch): its READ will meet it too.
    }
    --under_way;
  };
  request.gateway.post(gateway::Work::kRead, "", task);
}

Inode read_committed(Request& request, const WireRange& asked) {
  Inode file;
  std::shared_ptr<gateway::Source> source;
  request.volume->tables().read([&](Scope& scope) {
    file = read_inode(scope, request.handle.inode).value_or(Inode());
    check_file(request, file, kMayRead);
    source = request.gateway.sources().open(request.volume, scope, file);
  });
  const Interval range = range_in(asked, file, kLargestTransferBytes);
  if (range.size() == 0) return file;
  request.data = request.gateway.sources().piece(*source, range);
  // A remote pool has a read-ahead of its own.
  if (request.data.bytes.empty())
    look_ahead(request, source, file, {range.begin, range.begin + request.data.size()});
  return file;
}

}  // namespace

void read_bytes(Request& request) {
  const Decoded asked(xdr_WireRange, request.arguments);
  const std::shared_ptr<File> open = request.volume->files().find(request.handle.inode);
  const Inode file = open && open->has_waited({}) ? read_pending(request, *asked, *open)
                                                  : read_committed(request, *asked);
  const auto count = static_cast<u_int>(request.data.size());
  const bool is_at_end = std::min(asked->offset, file.size) + count >= file.size;
  request.gateway.counters().gateway_sent_bytes += count;
  request.put_known(file);
  request.results.put(xdr_WireReadResult, {count, is_at_end ? TRUE : FALSE, count});
}

void write_bytes(Request& request) {
  const Decoded asked(xdr_WireWrite, request.arguments);
  const WireRange& range = asked->range;
  if (asked->length > request.arguments.size() || asked->stability > kFileSync) throw Garbage();
  if (range.count > asked->length) throw Refusal(EINVAL, "a write");
  const Inode file = request.inode();
  check_file(request, file, kMayWrite);
  const bool drops_privileges = !request.user.is_root() && (file.mode & (S_ISUID | S_ISGID)) != 0;
  const Drafts::Receipt receipt = request.drafts.write(
      request.volume, file.id, range.offset, request.arguments.substr(0, range.count),
      asked->stability != kUnstable || request.terms.is_stable || drops_privileges,
      drops_privileges);
  request.gateway.counters().gateway_received_bytes += range.count;
  request.put_changed(file.id);
  request.results.put(xdr_WireWriteResult,
                      {range.count, receipt.is_durable ? kFileSync : kUnstable, receipt.verifier});
}

void commit_bytes(Request& request) {
  const Decoded asked(xdr_WireRange, request.arguments);
  const uint64_t verifier = request.drafts.commit(request.volume, request.handle.inode);
  request.put_changed(request.inode());
  request.results.wide(verifier);
}

}  // namespace headrace::nfs
