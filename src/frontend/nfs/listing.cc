#include "frontend/nfs/request.h"
#include "volume/names.h"

namespace headrace::nfs {
namespace {

using namespace volume;

constexpr uint64_t kLargestListingBytes = 128 * kKiB;
// What ends a listing, and the least that an entry takes with and without its attributes.
constexpr size_t kEndBytes = 8;
constexpr size_t kFullEntryBytes = 176;
constexpr size_t kBareEntryBytes = 28;

class Listing {
 public:
  Listing(Request& request, uint64_t most_bytes, bool is_plus)
      : request_(request),
        most_bytes_(std::min(most_bytes, kLargestListingBytes)),
        is_plus_(is_plus) {}

  void write(uint64_t cookie) {
    const Inode directory = request_.directory(kMayRead);
    shows_inodes_ = is_plus_ && may(request_.user, directory, kMaySearch);
    request_.put_known(directory);
    request_.results.wide(0);  // No change to the directory makes a cookie wrong.
    const bool is_at_end = (cookie > 0 || add(".", directory, 1)) &&
                           (cookie > 1 || add("..", {.id = request_.parent_of(directory)}, 2)) &&
                           add_entries(directory.id, cookie);
    if (count_ == 0 && !is_at_end) throw Refusal(kTooSmall, directory.name);
    request_.results.flag(false).flag(is_at_end);
  }

 private:
  // False if it does not fit. An inode with no mode is only an id.
  bool add(const std::string& name, const Inode& inode, uint64_t cookie) {
    Encoder& results = request_.results;
    const size_t before = results.bytes.size();
    results.flag(true).put(xdr_WireEntry, {inode.id, wire_text(name), cookie});
    if (shows_inodes_ && inode.mode != 0) {
      request_.put_known(inode);
      results.flag(true);
      request_.put_handle(inode.id);
    } else if (is_plus_) {
      results.flag(false).flag(false);
    }
    const bool fits = results.bytes.size() + kEndBytes <= most_bytes_;
    if (!fits) results.bytes.resize(before);
    count_ += fits ? 1 : 0;
    return fits;
  }

  std::vector<Listed> entries_after(Id directory, const std::string& name, size_t most) const {
    if (shows_inodes_) return list(*request_.volume, directory, name, most);
    std::vector<Listed> listed;
    for (Entry& entry : request_.volume->tables().get(
             [&](Scope& scope) { return read_entries(scope, directory, name, most); }))
      listed.push_back({std::move(entry.name), {.id = entry.inode}});
    return listed;
  }

  // True if there are no more.
  bool add_entries(Id directory, uint64_t cookie) {
    const std::string after =
        cookie < kFirstCookie
            ? ""
            : request_.cookies.name_of(request_.volume->tables(), directory, cookie);
    const size_t most = (most_bytes_ / (shows_inodes_ ? kFullEntryBytes : kBareEntryBytes)) + 1;
    const std::vector<Listed> entries = entries_after(directory, after, most);
    for (const auto& [name, inode] : entries) {
      if (!add(name, inode, cookie_of(name))) return false;
      request_.cookies.remember(name);
    }
    return entries.size() < most;
  }

  Request& request_;
  uint64_t most_bytes_;
  bool is_plus_;
  bool shows_inodes_ = false;
  size_t count_ = 0;
};

}  // namespace

void list_names(Request& request) {
  const Decoded asked(xdr_WireList, request.arguments);
  Listing(request, asked->most_bytes, false).write(asked->cookie);
}

void list_with_attributes(Request& request) {
  const Decoded asked(xdr_WireListPlus, request.arguments);
  Listing(request, asked->most_bytes, true).write(asked->list.cookie);
}

}  // namespace headrace::nfs
