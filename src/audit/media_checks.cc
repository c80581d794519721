#include "audit/media_checks.h"

#include "base/checksum.h"
#include "base/random.h"
#include "loader/media/composer.h"

namespace headrace {
namespace {

std::string_view result_of(const BatchMedia& media, const Item& item) {
  return {media.buffer.get() + item.slot.begin, item.job.result_bytes()};
}

}  // namespace

PlacedSample compose_again(const MediaSource& source, const Segment& segment,
                           const PlacedSample& placed, uint32_t pad_id) {
  PlacedSample again;
  if (placed.is_masked) {
    compose_padding(segment.length, pad_id, again);
    return again;
  }
  LaidOut laid_out = source.open(segment.document, segment.epoch);
  if (placed.is_shortened)
    shorten(source.contract(), laid_out.elements,
            source.contract().row_tokens.value_or(segment.length));
  compose(source.contract(), laid_out, {segment.offset, uint64_t{segment.offset} + segment.length},
          pad_id, again);
  return again;
}

std::optional<std::string> check_items(const Explainer& run, const Batch& batch, uint64_t& count) {
  size_t samples = 0;
  for (const Segment& segment : batch.segments) {
    const Source& source = *run.sources().at(segment.source);
    if (!source.is_media()) continue;
    const PlacedSample& placed = batch.media->samples.at(samples++);
    if (placed.is_masked) continue;
    const LaidOut laid_out = source.media()->open(segment.document, segment.epoch);
    for (const Item& item : placed.items) {
      const Decoding work(source.media(), laid_out, item.element);
      std::vector<char> result(work.result_bytes());
      work.decode(work.read(), result);
      ++count;
      const bool is_whole =
          batch.seq_len == 0 || (item.columns.end <= segment.length &&
                                 item.columns.size() == laid_out.elements[item.element].tokens);
      if (is_whole && work.hash == item.hash &&
          std::ranges::equal(result, result_of(*batch.media, item)))
        continue;
      return fmt::format("step {}, row {}: {} {}", batch.step, segment.row,
                         work.sample->origin(work.part),
                         is_whole ? "differs when it is decoded again" : "is cut");
    }
  }
  return std::nullopt;
}

uint64_t mark_of_media(const BatchMedia& media, uint64_t row) {
  uint64_t mark = 0;
  for (const PlacedSample& sample : media.samples) {
    if (sample.row != row) continue;
    for (const Item& item : sample.items) mark = mix(mark, long_crc32c(result_of(media, item)));
  }
  return mark;
}

}  // namespace headrace
