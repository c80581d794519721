#include "copy/existing_files.h"

namespace headrace {
namespace {

constexpr uint64_t kSourcesBeforeListing = 100;
constexpr size_t kMostListed = 250'000;
// The destination may hold far more than the source, and then looking up is quicker.
constexpr size_t kMostListedAtFirst = 5'000;

}  // namespace

void ExistingFiles::note_source() {
  const Place& root = routes_.root;
  ++sources_;
  if (!root.is_remote() || !routes_.root_existed || is_listed_) return;
  if (sources_ != kSourcesBeforeListing && sources_ != kMostListedAtFirst) return;
  const size_t most = sources_ == kSourcesBeforeListing ? kMostListedAtFirst : kMostListed;
  listed_.clear();
  try {
    root.store->walk(root.key, [&](const ObjectInfo& info) {
      if (listed_.size() == most) throw Error(Code::kUnsupported, "the listing is too long");
      if (info.is_folder && has_flat_keys(root)) return;
      listed_[name_below(root, info.key)] = {info.size, info.version, info.is_folder};
    });
    is_complete_ = true;
  } catch (const Error& problem) {
    if (problem.code() == Code::kCancelled) throw;
  }
  is_listed_ = is_complete_ || most == kMostListed;
}

std::optional<ObjectInfo> ExistingFiles::remote_at(const Place& place) const {
  if (!routes_.root_existed) return std::nullopt;
  // This copy may have removed a manifest since the listing.
  if (is_listed_ && !is_manifest(place.key)) {
    const auto found = listed_.find(name_below(routes_.root, place.key));
    if (found != listed_.end()) {
      return ObjectInfo{place.key, found->second.size, found->second.version,
                        found->second.is_folder};
    }
    if (is_complete_) return std::nullopt;
  }
  const std::optional<ObjectInfo> info = place.stat();
  return info && info->is_folder && has_flat_keys(place) ? std::nullopt : info;
}

std::optional<ObjectInfo> ExistingFiles::at(const Place& place) const {
  check_inside(routes_.root, place);
  std::optional<ObjectInfo> info;
  if (place.is_remote()) {
    info = remote_at(place);
  } else if (LocalEntry entry = look_at(place.key, Links::kKeep); entry.kind != FileKind::kAbsent) {
    if (entry.kind == FileKind::kLink || entry.kind == FileKind::kSpecial) {
      throw Error(Code::kExists, "{}: is {}, and is not replaced", place.key,
                  entry.kind == FileKind::kLink ? "a link" : "not a regular file");
    }
    info = std::move(entry.info);
  }
  if (info && info->is_folder) {
    throw Error(Code::kExists, "{}: is a folder, and is not replaced by a file", place.key);
  }
  return info;
}

}  // namespace headrace
