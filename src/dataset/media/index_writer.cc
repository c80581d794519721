#include "dataset/media/index_writer.h"

#include <algorithm>

namespace headrace::media_index {
namespace {

constexpr size_t kMostOutside = 32;

std::string_view folder_of(std::string_view path) { return path.substr(0, path.rfind('/')); }

}  // namespace

IndexWriter::IndexWriter(Place folder, MediaManifest start)
    : folder_(std::move(folder)),
      manifest_(std::move(start)),
      fingerprint_(manifest_.prefix, manifest_.suffix) {}

void IndexWriter::note_holder(const Holder& holder) {
  holder_ = holder;
  if (holder.container != Container::kFolder) ++manifest_.files;
  const std::string& path = holder.path;
  std::vector<std::string>& outside = manifest_.outside;
  if (!has_scheme(path) && !path.starts_with('/')) return;
  const bool is_first_remote = has_scheme(path) && std::ranges::none_of(outside, has_scheme);
  const bool is_new = std::ranges::find(outside, folder_of(path), folder_of) == outside.end();
  if (is_first_remote || (is_new && outside.size() < kMostOutside)) outside.push_back(path);
}

void IndexWriter::add(const Entry& entry) {
  if (!file_) file_ = std::make_unique<IndexFileWriter>(folder_, manifest_.index.size());
  file_->add(entry);
  if (file_->is_full()) finish_file();
  fingerprint_.add(entry);
  if (holder_ != entry.holder) note_holder(entry.holder);
  if (entry.holder.container == Container::kFolder) manifest_.files += entry.locations.size();
  ++manifest_.samples;
  for (size_t i = 0; i < entry.locations.size(); ++i) {
    const media::Part& part = entry.sample.parts[i];
    manifest_.parts.at(static_cast<size_t>(part.kind)).add(part);
    manifest_.tokens += part.tokens;
    if (!entry.locations[i].is_copied) manifest_.stored_bytes += part.bytes;
  }
}

void IndexWriter::finish_file() {
  manifest_.index.push_back(file_->finish());
  file_.reset();
}

MediaManifest IndexWriter::finish() {
  if (file_) finish_file();
  manifest_.fingerprint = fingerprint_.hex();
  return manifest_;
}

}  // namespace headrace::media_index
