// Any file of a media index with one group, which is found from its table. Or any manifest of one.
#include <nlohmann/json.hpp>

#include "dataset/media/media_manifest.h"
#include "dataset/media/records.h"
#include "fuzz.h"

namespace headrace {
namespace {

using namespace media_index;

void fuzz_manifest(std::string_view input) {
  const auto manifest =
      decode_media_manifest(seal(Field::parse(input, "input", Code::kCorrupt).json()), "input");
  if (manifest)
    require(decode_media_manifest(encode_media_manifest(*manifest), "again").has_value());
}

std::string encoded(const Entry& entry) {
  GroupEncoder encoder;
  encoder.add(entry, 0);
  return encoder.take();
}

void check(const Entry& entry) {
  for (size_t i = 0; i < entry.annexes.size(); ++i) {
    const media::Facts& facts = entry.sample.parts[i].facts;
    if (facts.frames == 0) continue;
    const media::Timeline timeline = unpack_timeline({entry.annexes[i].timeline, "input"}, facts);
    require(timeline.time_us(0) == 0 && timeline.ticks.size() == facts.frames);
    require(timeline.keyframes.empty() || timeline.keyframes.back() < facts.frames);
  }
  const std::string written = encoded(entry);
  GroupDecoder decoder({written, "again"});
  decoder.next();
  Entry again;
  decoder.read_located(again);
  require(encoded(again) == written);
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.starts_with('{')) {
    fuzz_manifest(input);
    return;
  }
  Cursor table(input.substr(input.size() - std::min<size_t>(input.size(), 16)), "input");
  Cursor file(input, "input");
  Cursor annexes = file.part(table.fixed<uint64_t>());
  GroupDecoder group(file);
  Entry entry;
  for (uint64_t i = 0; i < kGroupSamples; ++i) {
    group.next();
    group.read_located(entry);
    decode_annexes(annexes.part(group.annex().size()), entry);
    check(entry);
  }
}

}  // namespace headrace
