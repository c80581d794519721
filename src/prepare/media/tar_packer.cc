#include "prepare/media/tar_packer.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "dataset/manifest.h"
#include "prepare/media/tar.h"

namespace headrace::media_index {
namespace {

using media::PartKind;

constexpr uint64_t kStrideBytes = kMiB;
constexpr uint64_t kEndMarkerBytes = 2 * kTarBlockBytes;

std::string tar_name(size_t number) { return shard_name(number) + ".tar"; }

// One that the first-dot rule gives back, and that `tar` unpacks inside its folder.
std::string safe_key(std::string key) {
  while (key.starts_with("./")) key.erase(0, 2);
  std::ranges::replace(key, '\0', '_');
  const size_t name = key.rfind('/') + 1;
  const bool keeps_folders = !key.starts_with('/') && !key.starts_with("__") && name < key.size() &&
                             ("/" + key).find("/../") == std::string::npos;
  if (!keeps_folders) std::ranges::replace(key, '/', '_');
  std::replace(key.begin() + (keeps_folders ? std::ssize(key.substr(0, name)) : 0), key.end(), '.',
               '_');
  return key.empty() ? "_" : key;
}

// A column's name, with an extension that says its kind unless it already does.
std::string field_of(const media::Part& part, const Content& content) {
  // By kind.
  constexpr std::array<std::string_view, 7> kUsual = {"jpg", "mp4",  "wav", "txt",
                                                      "srt", "json", ""};
  std::string name = lower_case(part.name);
  std::ranges::replace_if(name, [](char letter) { return letter == '/' || letter == '\0'; }, '_');
  if (name.ends_with("__")) name.resize(name.size() - 1);
  if (part.kind != PartKind::kOther && kind_by_name(name) == part.kind) return name;
  const bool has_own = !content.extension.empty() &&
                       (!is_media(part.kind) || kind_by_name(content.extension) == part.kind);
  const std::string_view extension =
      has_own ? content.extension : kUsual.at(static_cast<size_t>(part.kind));
  if (extension.empty() || last_extension(name) == extension) return name;
  return fmt::format("{}.{}", name, extension);
}

std::vector<std::string> fields_of(const RawSample& raw) {
  std::vector<std::string> fields;
  std::set<std::string> seen;
  for (size_t i = 0; i < raw.contents.size(); ++i) {
    const media::Part& part = raw.entry.sample.parts[i];
    const bool is_column = raw.entry.holder.container == Container::kParquet;
    fields.push_back(is_column ? field_of(part, raw.contents[i]) : part.name);
    if (!seen.insert(fields.back()).second) {
      throw Error(Code::kInvalid, "{}: in a tar it would be the field {}, as would another column",
                  raw.origin(i), quote(fields.back()));
    }
  }
  return fields;
}

}  // namespace

bool is_packed_name(std::string_view name) {
  return name.starts_with("shard-") && name.ends_with(".tar");
}

// Neighbours with one key would be read as one sample.
std::string TarPacker::unique_key(const std::string& key) {
  std::string unique = safe_key(key);
  if (unique == last_key_) unique += fmt::format("-{}", samples_);
  ++samples_;
  return last_key_ = unique;
}

void TarPacker::append(std::string_view bytes) {
  bytes_ += bytes.size();
  if (!writer_ || unwritten_.append(bytes).size() < kStrideBytes) return;
  writer_->append(unwritten_);
  unwritten_.clear();
}

void TarPacker::append_part(const RawSample& raw, size_t part) {
  const Content& content = raw.contents[part];
  const Interval range = raw.entry.locations[part].range;
  if (content.bytes) {
    append(*content.bytes);
  } else if (!writer_) {
    bytes_ += range.size();
  } else {
    const auto file = content.open();
    Digest digest;
    for (uint64_t at = range.begin; at < range.end; at += kStrideBytes) {
      check_interrupt();
      const std::string bytes = read_range(*file, {at, std::min(at + kStrideBytes, range.end)});
      digest.update(bytes);
      append(bytes);
    }
    if (digest.hex() != raw.entry.annexes[part].digest)
      throw Error(Code::kChanged, "{}: changed while it was being read", raw.origin(part));
  }
}

void TarPacker::add(RawSample& raw) {
  Entry& entry = raw.entry;
  const std::string key = unique_key(entry.sample.key);
  std::vector<std::string> fields = fields_of(raw);
  std::vector<std::string> headers(fields.size());
  uint64_t needed_bytes = kEndMarkerBytes;
  for (size_t i = 0; i < fields.size(); ++i) {
    const uint64_t size = entry.sample.parts[i].bytes;
    headers[i] = tar_header(fmt::format("{}.{}", key, fields[i]), size);
    needed_bytes += headers[i].size() + size + tar_padding(size);
  }
  if (bytes_ + needed_bytes > shard_bytes_) finish();
  if (bytes_ == 0 && folder_) writer_ = (*folder_ / tar_name(shards_)).create();
  std::vector<Location> locations(fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    const media::Part& part = entry.sample.parts[i];
    append(headers[i]);
    locations[i] = {.is_copied = !is_media(part.kind) && part.bytes <= kLargestCopyBytes,
                    .range = {bytes_, bytes_ + part.bytes}};
    append_part(raw, i);
    append(std::string(tar_padding(part.bytes), '\0'));
  }
  for (size_t i = 0; i < fields.size(); ++i) entry.sample.parts[i].name = std::move(fields[i]);
  entry.sample.key = key;
  entry.holder = {Container::kTar, tar_name(shards_)};
  entry.row = 0;
  entry.locations = std::move(locations);
}

void TarPacker::finish() {
  if (bytes_ == 0) return;
  if (writer_) {
    writer_->append(unwritten_.append(kEndMarkerBytes, '\0'));
    writer_->commit();
  }
  writer_.reset();
  unwritten_.clear();
  bytes_ = 0;
  ++shards_;
}

}  // namespace headrace::media_index
