#include "dataset/media/media_dataset.h"

#include <algorithm>

#include "dataset/media/index_file.h"
#include "dataset/media/open_sample.h"

namespace headrace {
namespace {

using media_index::Entry;
using media_index::GroupDecoder;
using media_index::IndexFile;

constexpr uint64_t kLargestManifestBytes = 256 * kMiB;
// Headers and the parts that the index has copied lie between those that are read.
constexpr uint64_t kWidestGapBytes = 64 * kKiB;

// Files keep the order in which they first come.
std::vector<StoredRange> joined(std::vector<StoredRange> ranges) {
  std::map<std::string, size_t> files;
  std::vector<std::tuple<size_t, uint64_t, size_t>> order;
  for (size_t i = 0; i < ranges.size(); ++i) {
    const size_t file = files.try_emplace(ranges[i].file.typed(), i).first->second;
    order.emplace_back(file, ranges[i].bytes.begin, i);
  }
  std::ranges::sort(order);
  std::vector<StoredRange> result;
  size_t last_file = kNever;
  for (const auto& [file, begin, i] : order) {
    if (file == last_file && begin <= result.back().bytes.end + kWidestGapBytes) {
      result.back().bytes.end = std::max(result.back().bytes.end, ranges[i].bytes.end);
    } else {
      result.push_back(std::move(ranges[i]));
    }
    last_file = file;
  }
  return result;
}

class IndexedMedia final : public MediaDataset {
 public:
  IndexedMedia(const Place& place, MediaManifest manifest, const Opener& opener)
      : place_(place),
        manifest_(std::move(manifest)),
        data_(std::make_shared<const media_index::DataFiles>(place, opener)),
        files_(manifest_.index.size()) {
    for (const IndexFileInfo& file : manifest_.index)
      firsts_.push_back(firsts_.back() + file.samples);
    if (place.is_far()) remote_ = place;
    for (const std::string& path : manifest_.outside) {
      if (Place other = data_->resolve(path); !remote_ && other.is_far())
        remote_ = std::move(other);
    }
  }

  const Place& place() const override { return place_; }
  const MediaManifest& manifest() const override { return manifest_; }
  uint64_t samples() const override { return manifest_.samples; }
  uint64_t tokens() const override { return manifest_.tokens; }
  uint64_t stored_bytes() const override { return manifest_.stored_bytes; }
  uint64_t count_of(media::PartKind kind) const override {
    return manifest_.parts.at(static_cast<size_t>(kind)).count;
  }
  const std::string& fingerprint() const override { return manifest_.fingerprint; }
  const std::optional<TokenizerInfo>& tokenizer() const override { return manifest_.tokenizer; }
  const std::vector<uint32_t>& prefix() const override { return manifest_.prefix; }
  const std::vector<uint32_t>& suffix() const override { return manifest_.suffix; }
  const Place* remote() const override { return remote_ ? &*remote_ : nullptr; }

  void scan(Interval samples,
            const std::function<void(uint64_t, const media::Sample&)>& visit) const override {
    media::Sample sample;
    each_file(samples, [&](const IndexFile& file, Interval within, uint64_t first) {
      file.walk(within, [&](uint64_t number, GroupDecoder& group, Interval /*annex*/) {
        group.read(sample);
        visit(first + number, sample);
      });
    });
  }

  std::shared_ptr<const OpenSample> open(uint64_t sample) const override {
    expect_sample(sample);
    const size_t number = file_with(sample);
    return media_index::open_sample(file(number)->read(sample - firsts_[number]), data_);
  }

  std::vector<StoredRange> ranges_of(Interval samples) const override {
    std::vector<StoredRange> ranges;
    Entry entry;
    each_file(samples, [&](const IndexFile& file, Interval within, uint64_t /*first*/) {
      std::ranges::move(file.ranges_of(within), std::back_inserter(ranges));
      file.walk(within, [&](uint64_t /*number*/, GroupDecoder& group, Interval /*annex*/) {
        group.read_located(entry);
        add_ranges(entry, ranges);
      });
    });
    return joined(std::move(ranges));
  }

  void fetch(const StoredRange& range) const override { data_->fetch(range); }

 private:
  void expect_sample(uint64_t sample) const {
    if (sample < manifest_.samples) return;
    throw Error(Code::kUsage, "{}: has no sample {}; they are numbered from 0 to {}", place_.key,
                sample, manifest_.samples - 1);
  }

  size_t file_with(uint64_t sample) const {
    return std::ranges::upper_bound(firsts_, sample) - firsts_.begin() - 1;
  }

  // Threads that come at once may each open it.
  std::shared_ptr<const IndexFile> file(size_t number) const {
    std::unique_lock lock(mutex_);
    if (files_[number]) return files_[number];
    lock.unlock();
    auto opened = std::make_shared<const IndexFile>(place_, number, manifest_.index[number],
                                                    remote_ ? pieces_ : nullptr);
    lock.lock();
    return files_[number] = std::move(opened);
  }

  void each_file(Interval samples,
                 const std::function<void(const IndexFile&, Interval, uint64_t)>& visit) const {
    if (samples.begin >= samples.end) return;
    expect_sample(samples.end - 1);
    for (size_t number = file_with(samples.begin); firsts_[number] < samples.end; ++number) {
      const uint64_t first = firsts_[number];
      visit(*file(number),
            {std::max(samples.begin, first) - first,
             std::min(samples.end, firsts_[number + 1]) - first},
            first);
    }
  }

  void add_ranges(const Entry& entry, std::vector<StoredRange>& ranges) const {
    const Place holder = data_->resolve(entry.holder.path);
    for (size_t part = 0; part < entry.locations.size(); ++part) {
      if (entry.locations[part].is_copied || entry.sample.parts[part].bytes == 0) continue;
      StoredRange range = media_index::stored_range(entry, holder, part);
      StoredRange& last = ranges.back();
      if (last.file.store == range.file.store && last.file.key == range.file.key &&
          Interval{last.bytes.begin, last.bytes.end + kWidestGapBytes}.contains(
              range.bytes.begin)) {
        last.bytes.end = std::max(last.bytes.end, range.bytes.end);
      } else {
        ranges.push_back(std::move(range));
      }
    }
  }

  Place place_;
  MediaManifest manifest_;
  std::shared_ptr<const media_index::DataFiles> data_;
  std::optional<Place> remote_;
  std::vector<uint64_t> firsts_{0};  // By file, with the total at the end.
  std::shared_ptr<IndexFile::Pieces> pieces_ = std::make_shared<IndexFile::Pieces>(2 * kMiB);
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const IndexFile>> files_;
};

std::optional<MediaManifest> read_manifest(const Reader& file) {
  const auto decode = [&] {
    return decode_media_manifest(read_whole(file, kLargestManifestBytes), file.info().key);
  };
  try {
    return decode();
  } catch (const Error& problem) {
    // It may have been damaged on the way here.
    if (problem.code() != Code::kCorrupt || !file.forget({0, file.info().size})) throw;
    return decode();
  }
}

}  // namespace

std::shared_ptr<const MediaDataset> open_media(const Place& place, const Opener& opener) {
  // To keys that may not list, S3 denies a look at what does not exist.
  if (place.is_remote() && place.key.ends_with(".idx")) return nullptr;
  const Place folder = place.name() == kManifestName ? place.parent() : place;
  const std::optional<ObjectInfo> file = (folder / kManifestName).stat();
  if (!file || file->is_folder) return nullptr;
  std::optional<MediaManifest> manifest = read_manifest(*folder.store->open_version(*file));
  if (!manifest) return nullptr;
  return std::make_shared<IndexedMedia>(folder, std::move(*manifest), opener);
}

}  // namespace headrace
