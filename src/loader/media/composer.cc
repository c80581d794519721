#include "loader/media/composer.h"

#include <algorithm>

namespace headrace {
namespace {

using media::Element;
using media::Modality;
using media::Span;

// Empty for padding, and for what stands for an item.
std::span<const uint32_t> ids_of(const media::Contract& contract, const LaidOut& laid_out,
                                 const Span& span) {
  const Element& element = laid_out.elements[span.element];
  if (span.role == Span::kBegin) return contract.framing(element.modality).begin;
  if (span.role == Span::kEnd) return contract.framing(element.modality).end;
  if (span.role == Span::kPadding || element.is_item()) return {};
  if (element.part == Element::kStart && contract.begin) return *contract.begin;
  if (element.part == Element::kEnd && contract.end) return *contract.end;
  return laid_out.sample->tokens(element.part).subspan(element.first_token, element.tokens);
}

// The ids that start and end a sample are of one block with any text beside them.
bool continues(std::span<const Element> elements, uint32_t before, uint32_t now) {
  return before == now ||
         (elements[before].modality == elements[now].modality &&
          (elements[before].part == Element::kStart || elements[now].part == Element::kEnd));
}

void place_items_and_cues(const media::Contract& contract, const LaidOut& laid_out, Interval tokens,
                          PlacedSample& placed) {
  placed.cues.clear();
  uint32_t items = 0;
  uint32_t clip = 0;
  uint64_t at = 0;
  for (uint32_t i = 0; i < laid_out.elements.size(); at += laid_out.elements[i++].length) {
    const Element& element = laid_out.elements[i];
    Interval columns;
    if (tokens.contains(at) && element.length > 0) {
      columns.begin = at - tokens.begin + contract.framing(element.modality).begin.size();
      columns.end = columns.begin + element.tokens;
    }
    if (items < placed.items.size() && placed.items[items].element == i) {
      if (!element.is_glued) clip = items;
      placed.items[items++].columns = columns;
    } else if (element.is_cue && (contract.row_tokens || tokens.contains(at))) {
      placed.cues.push_back(
          {clip, laid_out.part_of(element).name, element.modality, columns, element.time_us});
    }
  }
}

void mark(const Block& block, uint64_t at, uint32_t column, BatchMedia& media) {
  const uint64_t size = media.modalities.size();
  const bool is_padding = block.modality == Modality::kPadding;
  for (uint32_t i = 0; i < block.length; ++i) {
    media.modalities[at + i] = static_cast<uint8_t>(block.modality);
    media.reach[at + i] = static_cast<int32_t>(column + (is_padding ? i : 0));
    media.reach[size + at + i] =
        static_cast<int32_t>(column + (block.is_bidirectional ? block.length - 1 : i));
  }
}

}  // namespace

void compose_padding(uint32_t length, uint32_t pad_id, PlacedSample& placed) {
  placed.ids.assign(length, pad_id);
  placed.loss = Mask(length);
  placed.blocks = {{.length = length}};
  placed.cues.clear();
}

void compose(const media::Contract& contract, const LaidOut& laid_out, Interval tokens,
             uint32_t pad_id, PlacedSample& placed) {
  compose_padding(static_cast<uint32_t>(tokens.size()), pad_id, placed);
  placed.blocks.clear();
  std::optional<uint32_t> open;  // The element of the last block, unless that is padding.
  for (const Span& span :
       spans_of(contract, laid_out.sample->sample(), laid_out.elements, tokens)) {
    const auto length = static_cast<uint32_t>(span.tokens.size());
    if (span.role == Span::kPadding) {
      placed.blocks.push_back({.length = length});
      open.reset();
      continue;
    }
    const Modality modality = laid_out.elements[span.element].modality;
    const media::Framing& framing = contract.framing(modality);
    const Interval columns{span.tokens.begin - tokens.begin, span.tokens.end - tokens.begin};
    if (const auto ids = ids_of(contract, laid_out, span); ids.empty())
      std::fill_n(&placed.ids[columns.begin], length, framing.token_id);
    else
      std::ranges::copy(ids.subspan(span.skipped, length), &placed.ids[columns.begin]);
    if (span.has_loss) placed.loss.give_loss(columns);
    if (!open || !continues(laid_out.elements, *open, span.element))
      placed.blocks.push_back({modality, 0, framing.is_bidirectional});
    placed.blocks.back().length += length;
    open = span.element;
  }
  place_items_and_cues(contract, laid_out, tokens, placed);
}

void mark_blocks(const Batch& batch, BatchMedia& media) {
  media.modalities.resize(uint64_t{batch.rows} * batch.seq_len);
  media.reach.resize(2 * media.modalities.size());
  for (uint64_t row = 0; row < batch.rows; ++row)
    mark({.length = batch.seq_len}, row * batch.seq_len, 0, media);
  auto sample = media.samples.begin();
  for (const Segment& segment : batch.segments) {
    const uint64_t row = uint64_t{segment.row} * batch.seq_len;
    if (sample == media.samples.end() || sample->row != segment.row) {
      mark({Modality::kText, segment.length}, row + segment.start, segment.start, media);
      continue;
    }
    uint32_t column = segment.start;
    for (const Block& block : (sample++)->blocks) {
      mark(block, row + column, column, media);
      column += block.length;
    }
  }
}

}  // namespace headrace
