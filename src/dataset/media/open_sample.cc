#include "dataset/media/open_sample.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "dataset/media/records.h"

namespace headrace::media_index {
namespace {

class IndexedSample final : public OpenSample {
 public:
  IndexedSample(Entry entry, std::shared_ptr<const DataFiles> files)
      : entry_(std::move(entry)),
        files_(std::move(files)),
        place_(files_->resolve(entry_.holder.path)) {}

  const media::Sample& sample() const override { return entry_.sample; }

  std::span<const uint32_t> tokens(size_t part) const override {
    return entry_.annexes.at(part).tokens;
  }

  media::Timeline timeline(size_t part) const override {
    const media::Facts& facts = entry_.sample.parts.at(part).facts;
    if (facts.frames == 0) return {};
    const std::string name = "the index of " + origin(part);
    return unpack_timeline({entry_.annexes[part].timeline, name}, facts);
  }

  std::string digest(size_t part) const override {
    const Annex& annex = entry_.annexes.at(part);
    return entry_.locations[part].is_copied ? digest_of(annex.copy) : annex.digest;
  }

  void read(size_t part, uint64_t offset, std::span<char> out) const override {
    const uint64_t size = entry_.sample.parts.at(part).bytes;
    if (offset > size || out.size() > size - offset) {
      throw Error(Code::kUsage, "{}: has {} bytes, and {} are wanted from byte {}", origin(part),
                  size, out.size(), offset);
    }
    if (out.empty()) return;
    const Location& location = entry_.locations[part];
    if (location.is_copied) {
      entry_.annexes[part].copy.copy(out.data(), out.size(), offset);
      return;
    }
    const uint64_t end = offset + out.size();
    if (location.codec == Codec::kNone && offset % kCheckedBytes == 0 &&
        (end == size || end % kCheckedBytes == 0)) {
      read_plain(part, offset, out);
      return;
    }
    while (!out.empty()) {
      const Stretch stretch = stretch_at(part, {offset, end});
      const size_t count = stretch.bytes.copy(out.data(), out.size(), offset - stretch.begin);
      offset += count;
      out = out.subspan(count);
    }
  }

  void check_copy(size_t part) const override {
    const Location& location = entry_.locations.at(part);
    if (!location.is_copied || !location.is_stored) return;
    const StoredRange range = stored_range(entry_, place_, part);
    std::string bytes(range.bytes.size(), '\0');
    if (!files_->read(range, bytes, [&] { return bytes == entry_.annexes[part].copy; }))
      throw changed(part);
  }

  std::optional<StoredRange> stored(size_t part) const override {
    if (entry_.locations.at(part).is_copied) return std::nullopt;
    return stored_range(entry_, place_, part);
  }

  std::string origin(size_t part) const override { return entry_.origin(place_, part); }

  Json origin_json() const override {
    const std::vector<media::Part>& parts = entry_.sample.parts;
    const auto item = std::ranges::find_if(parts, media::is_media, &media::Part::kind);
    const size_t part = item == parts.end() ? 0 : item - parts.begin();
    Json result = {{"file", entry_.file(place_, part).key}};
    if (entry_.holder.container == Container::kTar) result["member"] = entry_.member(part);
    if (entry_.holder.container == Container::kParquet) result["row"] = entry_.row;
    return result;
  }

 private:
  // Verified bytes of a part.
  struct Stretch {
    size_t part = 0;
    uint64_t begin = 0;
    std::string_view bytes;
    std::shared_ptr<const std::string> owner;
  };

  Error changed(size_t part) const {
    return Error(Code::kCorrupt, "{}: its bytes are not those that were indexed", origin(part))
        .with_hint("restore the file from a copy, or index it again");
  }

  // `bytes` are whole pieces, from `begin`.
  bool matches(size_t part, uint64_t begin, std::string_view bytes) const {
    const std::vector<uint32_t>& checksums = entry_.annexes[part].checksums;
    for (uint64_t at = 0; at < bytes.size(); at += kCheckedBytes) {
      if (crc32c(bytes.substr(at, kCheckedBytes)) != checksums[(begin + at) / kCheckedBytes])
        return false;
    }
    return true;
  }

  void read_plain(size_t part, uint64_t begin, std::span<char> out) const {
    StoredRange range = stored_range(entry_, place_, part);
    range.bytes.begin += begin;
    range.bytes.end = range.bytes.begin + out.size();
    if (!files_->read(range, out, [&] { return matches(part, begin, {out.data(), out.size()}); }))
      throw changed(part);
  }

  Stretch read_stretch(size_t part, Interval wanted) const {
    const Location& location = entry_.locations[part];
    const uint64_t size = entry_.sample.parts[part].bytes;
    if (location.codec == Codec::kNone) {
      const uint64_t begin = wanted.begin / kCheckedBytes * kCheckedBytes;
      const uint64_t end = std::min(divide_up(wanted.end, kCheckedBytes) * kCheckedBytes, size);
      const auto bytes = std::make_shared<std::string>(end - begin, '\0');
      read_plain(part, begin, *bytes);
      return {part, begin, *bytes, bytes};
    }
    const auto value_in = [&](std::string_view page) { return page.substr(location.offset, size); };
    const auto page =
        files_->read_packed(stored_range(entry_, place_, part), location,
                            [&](std::string_view one) { return matches(part, 0, value_in(one)); });
    if (!page) throw changed(part);
    return {part, 0, value_in(*page), page};
  }

  // One that has the first of the `wanted` bytes. A demuxer's reads are small, so it is kept.
  Stretch stretch_at(size_t part, Interval wanted) const {
    std::unique_lock lock(mutex_);
    if (last_.part == part &&
        Interval{last_.begin, last_.begin + last_.bytes.size()}.contains(wanted.begin)) {
      return last_;
    }
    lock.unlock();
    Stretch stretch = read_stretch(part, wanted);
    lock.lock();
    if (wanted.size() < entry_.sample.parts[part].bytes) last_ = stretch;
    return stretch;
  }

  Entry entry_;
  std::shared_ptr<const DataFiles> files_;
  Place place_;
  mutable std::mutex mutex_;
  mutable Stretch last_;
};

}  // namespace

std::shared_ptr<const OpenSample> open_sample(Entry entry, std::shared_ptr<const DataFiles> files) {
  return std::make_shared<IndexedSample>(std::move(entry), std::move(files));
}

StoredRange stored_range(const Entry& entry, const Place& place, size_t part) {
  const Location& location = entry.locations[part];
  StoredRange range{.file = entry.file(place, part), .bytes = location.range};
  if (entry.holder.container == Container::kFolder) {
    range.file_bytes = location.range.end;
    range.version = location.version;
  }
  return range;
}

}  // namespace headrace::media_index
