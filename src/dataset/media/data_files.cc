#include "dataset/media/data_files.h"

#include "base/text.h"

namespace headrace::media_index {
namespace {

constexpr int kMostAttempts = 3;
constexpr uint64_t kMostPlaces = 1024;
// A reader is small, and its store bounds the descriptors. A folder's file is seldom read twice.
constexpr uint64_t kMostReaders = uint64_t{1} << 17U;
constexpr uint64_t kLooseWeight = kMostReaders / 128;
constexpr uint64_t kMostPageBytes = 64 * kMiB;

// Equal keys on two servers are two files.
std::string identity_of(const Place& file) { return file.store->server() + " " + file.key; }

void check_size(const StoredRange& range, uint64_t size) {
  const uint64_t least = range.file_bytes.value_or(range.bytes.end);
  if (size >= least && size == range.file_bytes.value_or(size)) return;
  throw Error(Code::kCorrupt, "{}: {}: it has {} bytes, and the index says {}{}", range.file.key,
              size < least ? "is cut short" : "has changed", format_count(size),
              range.file_bytes ? "" : "at least ", format_count(least))
      .with_hint("restore the file from a copy, or index it again");
}

}  // namespace

DataFiles::DataFiles(Place folder, Opener opener)
    : folder_(std::move(folder)),
      opener_(std::move(opener)),
      places_(kMostPlaces),
      readers_(kMostReaders),
      pages_(kMostPageBytes) {}

Place DataFiles::resolve(const std::string& path) const {
  if (!has_scheme(path) && !(folder_.is_remote() && path.starts_with('/'))) return folder_ / path;
  if (!opener_) {
    throw Error(Code::kUnsupported, "{}: its samples are in another store, at {}", folder_.key,
                path);
  }
  if (const auto known = places_.find(path)) return *known;
  const auto place = std::make_shared<const Place>(opener_(path));
  places_.keep(path, place, 1);
  return *place;
}

void DataFiles::with_reader(const StoredRange& range,
                            const std::function<void(const Reader&)>& use) const {
  const std::string identity = identity_of(range.file);
  const auto kept = [&](std::shared_ptr<const Reader> reader) {
    readers_.keep(identity, reader, range.file_bytes ? kLooseWeight : 1);
    return reader;
  };
  std::shared_ptr<const Reader> reader = readers_.find(identity);
  if (!reader && !range.version.empty() && range.file.is_remote() && !has_old_versions_) {
    reader = kept(range.file.store->open_version(
        {.key = range.file.key, .size = range.file_bytes.value_or(0), .version = range.version}));
  }
  try {
    if (reader) {
      check_size(range, reader->info().size);
      use(*reader);
      return;
    }
  } catch (const Error& problem) {
    readers_.drop(identity);
    // Another version may have the same bytes, which the checksums will show.
    if (problem.code() != Code::kChanged && problem.code() != Code::kNotFound) throw;
    has_old_versions_ = true;
  }
  reader = range.file.open();
  check_size(range, reader->info().size);
  use(*kept(reader));
}

bool DataFiles::read(const StoredRange& range, std::span<char> out,
                     const std::function<bool()>& is_right) const {
  bool was_right = false;
  with_reader(range, [&](const Reader& reader) {
    for (int attempt = 1; attempt <= kMostAttempts; ++attempt) {
      if (!out.empty()) reader.read(range.bytes.begin, out);
      was_right = is_right();
      if (was_right || !reader.forget(range.bytes)) return;
    }
  });
  if (!was_right) readers_.drop(identity_of(range.file));  // The file may be restored.
  return was_right;
}

std::shared_ptr<const std::string> DataFiles::read_packed(
    const StoredRange& range, const Location& location,
    const std::function<bool(std::string_view)>& is_right) const {
  const std::string key = fmt::format("{} {} {} {}", identity_of(range.file), range.bytes.begin,
                                      range.bytes.end, location.unpacked_bytes);
  std::shared_ptr<const std::string> page = pages_.find(key);
  if (page && is_right(*page)) return page;
  std::string packed(range.bytes.size(), '\0');
  const auto unpacks_rightly = [&] {
    std::optional<std::string> bytes = unpack(location.codec, packed, location.unpacked_bytes);
    if (!bytes || !is_right(*bytes)) return false;
    page = std::make_shared<const std::string>(std::move(*bytes));
    return true;
  };
  if (!read(range, packed, unpacks_rightly)) return nullptr;
  pages_.keep(key, page, page->size() + kKiB);
  return page;
}

void DataFiles::fetch(const StoredRange& range) const {
  if (!range.file.is_far() || range.bytes.size() == 0) return;
  with_reader(range, [&](const Reader& reader) { reader.fetch(range.bytes); });
}

}  // namespace headrace::media_index
