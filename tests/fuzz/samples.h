// What the targets for tars and Parquet share.
#pragma once

#include "dataset/media/records.h"
#include "fuzz.h"
#include "prepare/media/examine.h"

namespace headrace::media_index {

// Each location must lead to its part's bytes, and each entry must read back as it was written.
inline void check_samples(const SampleSource& source, std::string_view file) {
  constexpr int kMostSamples = 300;
  const ExamineOptions options{.tokenizer = load_tokenizer({.name = "bytes"}, {}),
                               .keeps_bytes = true};
  for (int count = 0; count < kMostSamples; ++count) {
    std::optional<RawSample> raw = source();
    if (!raw) return;
    if (raw->contents.empty()) continue;
    // The decoders have targets of their own.
    for (Content& content : raw->contents) {
      content.is_value = true;
      if (is_media(content.declared)) content.declared = media::PartKind::kOther;
    }
    const std::vector<Location> locations = raw->entry.locations;
    examine({&*raw, 1}, options);
    for (size_t i = 0; i < locations.size(); ++i) {
      const Location& at = locations[i];
      const std::optional<std::string>& bytes = raw->contents[i].bytes;
      if (!at.is_stored || !bytes) continue;
      require(at.range.end <= file.size());
      const auto page = unpack(at.codec, file.substr(at.range.begin, at.range.size()),
                               at.codec == Codec::kNone ? at.range.size() : at.unpacked_bytes);
      require(page && page->substr(at.offset, bytes->size()) == *bytes);
    }
    const std::string annexes = encode_annexes(raw->entry);
    GroupEncoder encoder;
    encoder.add(raw->entry, annexes.size());
    const std::string group = encoder.take();
    try {
      GroupDecoder decoder({group, "group"});
      decoder.next();
      Entry entry;
      decoder.read_located(entry);
      decode_annexes({annexes, "annexes"}, entry);
      require(encode_annexes(entry) == annexes);
    } catch (const Error&) {
      require(false);
    }
  }
}

}  // namespace headrace::media_index
