#include "plan/geometry.h"

#include <algorithm>

namespace headrace {
namespace {

// A block's edge cuts a document, so blocks are long. A window is what a lane keeps open, so
// windows are as small as good packing allows, and grow only with sources that have thousands.
constexpr uint64_t kBlockTokens = uint64_t{1} << 18U;
constexpr uint64_t kBlockRows = 64;
constexpr uint64_t kLongestBlockTokens = uint64_t{1} << 24U;
constexpr uint64_t kWindowBlocks = 8;
constexpr uint64_t kLargeSourceTokens = uint64_t{1} << 33U;
constexpr uint64_t kLongestWindowTokens = uint64_t{1} << 30U;

void append_pieces(const DocumentStarts& documents, Interval tokens, std::vector<Piece>& pieces) {
  for (size_t i = 0; i + 1 < documents.starts.size(); ++i) {
    const uint64_t begin = std::max(documents.starts[i], tokens.begin);
    const uint64_t end = std::min(documents.starts[i + 1], tokens.end);
    if (begin >= end) continue;
    pieces.push_back({.document = documents.first_document + i,
                      .position = begin,
                      .offset = static_cast<uint32_t>(begin - documents.starts[i]),
                      .length = static_cast<uint32_t>(end - begin)});
  }
}

}  // namespace

Geometry::Geometry(const Shuffle& shuffle, const SourceFacts& facts, uint64_t key, uint64_t epoch,
                   uint32_t seq_len)
    : packing_(shuffle.packing),
      epoch_(epoch),
      epoch_key_(mix(derive(key, "epoch"), epoch)),
      first_seq_len_(seq_len),
      tokens_(facts.tokens),
      documents_(facts.documents),
      units_(packing_ == Packing::kWhole ? documents_ : tokens_) {
  const uint64_t growth = tokens_ >= kLargeSourceTokens ? 2 : 1;
  const uint64_t wanted =
      shuffle.block_tokens != 0
          ? shuffle.block_tokens
          : std::clamp(kBlockRows * seq_len, growth * kBlockTokens, kLongestBlockTokens);
  const uint64_t block_tokens = divide_up(wanted, seq_len) * seq_len;
  window_blocks_ = shuffle.window_blocks != 0 ? shuffle.window_blocks : growth * kWindowBlocks;
  window_blocks_ = std::clamp<uint64_t>(kLongestWindowTokens / block_tokens, 1, window_blocks_);

  uint64_t blocks_key = derive(epoch_key_, "blocks");
  if (packing_ == Packing::kWhole) {
    blocks_key = derive(key, "blocks");
    block_units_ = std::clamp<uint64_t>(saturate(Uint128{block_tokens} * documents_ / tokens_), 1,
                                        block_tokens);
  } else {
    block_units_ = block_tokens;
    grid_offset_ = scale_to(derive(epoch_key_, "grid"), tokens_ / seq_len) * seq_len;
  }
  const uint64_t full_blocks = units_ / block_units_;
  windows_ = std::max<uint64_t>(full_blocks / window_blocks_, 1);
  blocks_ = Permutation(full_blocks, blocks_key);
}

uint64_t Geometry::tokens_in(uint64_t window) const {
  const uint64_t full = window_blocks_ * block_units_;
  return window + 1 < windows_ ? full : units_ - (window * full);
}

uint64_t Geometry::rows_for(uint64_t tokens, uint32_t seq_len) const {
  const uint64_t rows = divide_up(tokens, seq_len);
  // Best fit needs a little room, or its last documents are shredded into the last gaps. A source
  // that is already cut into rows needs none.
  const bool cut_to_rows = tokens_ % seq_len == 0 && tokens_ / documents_ >= seq_len;
  if (packing_ != Packing::kBestFit || cut_to_rows || seq_len == 1) return rows;
  return rows + ((rows + 640) / 1024);
}

// Joining blocks spares the document between them.
std::vector<Interval> Geometry::stretches(uint64_t window) const {
  if (windows_ == 1) return {{0, units_}};
  std::vector<Interval> parts;
  const auto add = [&](uint64_t on_grid, uint64_t size) {
    const uint64_t begin = (on_grid + grid_offset_) % units_;
    if (size > 0) parts.push_back({begin, std::min(begin + size, units_)});
    if (begin + size > units_) parts.push_back({0, begin + size - units_});
  };
  const uint64_t full_blocks = units_ / block_units_;
  const bool last = window + 1 == windows_;
  const uint64_t end = last ? full_blocks : (window + 1) * window_blocks_;
  for (uint64_t i = window * window_blocks_; i < end; ++i) {
    add(blocks_(i) * block_units_, block_units_);
  }
  if (last) add(full_blocks * block_units_, units_ % block_units_);

  std::ranges::sort(parts, {}, &Interval::begin);
  std::vector<Interval> joined;
  for (const Interval& part : parts) {
    if (!joined.empty() && joined.back().end == part.begin) {
      joined.back().end = part.end;
    } else {
      joined.push_back(part);
    }
  }
  return joined;
}

std::vector<Piece> Geometry::pieces(uint64_t window, const Lengths& lengths) const {
  std::vector<Piece> result;
  for (const Interval& stretch : stretches(window)) {
    if (packing_ == Packing::kWhole) {
      append_pieces(lengths.of_documents(stretch), {0, kNever}, result);
    } else {
      append_pieces(lengths.covering(stretch), stretch, result);
    }
  }
  return result;
}

std::vector<uint64_t> Geometry::windows_of(uint64_t document, Interval tokens) const {
  const Interval units = packing_ == Packing::kWhole ? Interval{document, document + 1} : tokens;
  std::vector<uint64_t> result;
  for (uint64_t unit = units.begin; unit < units.end;) {
    const uint64_t on_grid = (unit + units_ - grid_offset_) % units_;
    const uint64_t block = on_grid / block_units_;
    const uint64_t rank = block < units_ / block_units_ ? blocks_.inverse(block) : kNever;
    result.push_back(std::min(rank / window_blocks_, windows_ - 1));
    unit += std::min((block + 1) * block_units_, units_) - on_grid;
  }
  std::ranges::sort(result);
  result.erase(std::ranges::unique(result).begin(), result.end());
  return result;
}

}  // namespace headrace
