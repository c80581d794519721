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

// With long rows, blocks have fewer rows and windows fewer blocks, so that a rank's windows still
// fit in its memory.
constexpr uint64_t kLongRowBlockTokens = uint64_t{1} << 21U;
constexpr uint64_t kLeastBlockRows = 16;
constexpr uint64_t kLongRowWindowTokens = uint64_t{1} << 23U;
constexpr uint64_t kLeastWindowBlocks = 4;

struct Sizes {
  uint64_t block_tokens = 0;
  uint64_t window_blocks = 0;
};

Sizes sizes_for(const Treatment& treatment, uint64_t tokens) {
  const Shuffle& shuffle = treatment.shuffle;
  const uint64_t seq_len = treatment.seq_len;
  const uint64_t growth = tokens >= kLargeSourceTokens ? 2 : 1;
  const uint64_t by_rows =
      std::clamp(kLongRowBlockTokens, kLeastBlockRows * seq_len, kBlockRows * seq_len);
  const uint64_t wanted = shuffle.block_tokens != 0
                              ? shuffle.block_tokens
                              : std::clamp(by_rows, growth * kBlockTokens, kLongestBlockTokens);
  const uint64_t block_tokens = divide_up(wanted, seq_len) * seq_len;
  const uint64_t blocks = shuffle.window_blocks != 0
                              ? shuffle.window_blocks
                              : std::clamp(growth * kLongRowWindowTokens / wanted,
                                           kLeastWindowBlocks, growth * kWindowBlocks);
  return {block_tokens, std::clamp<uint64_t>(kLongestWindowTokens / block_tokens, 1, blocks)};
}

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

Geometry::Geometry(const Treatment& treatment, const SourceFacts& facts, uint64_t key,
                   uint64_t epoch)
    : packing_(treatment.shuffle.packing),
      is_by_documents_(treatment.needs_count(facts.documents)),
      source_key_(key),
      epoch_(epoch),
      epoch_key_(mix(derive(key, "epoch"), epoch)),
      tokens_(facts.tokens),
      documents_(facts.documents),
      units_(is_by_documents_ ? documents_ : tokens_) {
  const Sizes sizes = sizes_for(treatment, tokens_);
  window_blocks_ = sizes.window_blocks;
  uint64_t blocks_key = derive(epoch_key_, "blocks");
  if (is_by_documents_) {
    blocks_key = derive(key, "blocks");
    block_units_ = std::clamp<uint64_t>(
        saturate(Uint128{sizes.block_tokens} * documents_ / tokens_), 1, sizes.block_tokens);
  } else {
    block_units_ = sizes.block_tokens;
    grid_offset_ =
        scale_to(derive(epoch_key_, "grid"), tokens_ / treatment.seq_len) * treatment.seq_len;
  }
  const uint64_t full_blocks = units_ / block_units_;
  windows_ = std::max<uint64_t>(full_blocks / window_blocks_, 1);
  blocks_ = Permutation(full_blocks, blocks_key);
}

uint64_t Geometry::tokens_in(Interval windows) const {
  const uint64_t full = window_blocks_ * block_units_;
  const uint64_t units =
      (windows.end < windows_ ? windows.end * full : units_) - (windows.begin * full);
  return is_by_documents_ ? saturate(Uint128{units} * tokens_ / documents_) : units;
}

uint64_t Geometry::usual_tokens(const Treatment& treatment) const {
  const Sizes sizes = sizes_for(treatment, tokens_);
  return sizes.block_tokens * sizes.window_blocks;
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
std::vector<Interval> Geometry::stretches(std::span<const Interval> windows) const {
  if (windows.empty()) return {};
  if (windows.front().size() == windows_) return {{0, units_}};
  std::vector<Interval> parts;
  const auto add = [&](uint64_t on_grid, uint64_t size) {
    const uint64_t begin = (on_grid + grid_offset_) % units_;
    parts.push_back({begin, std::min(begin + size, units_)});
    if (begin + size > units_) parts.push_back({0, begin + size - units_});
  };
  const uint64_t full_blocks = units_ / block_units_;
  for (const Interval& some : windows) {
    const bool has_last = some.end == windows_;
    const uint64_t end = has_last ? full_blocks : some.end * window_blocks_;
    for (uint64_t i = some.begin * window_blocks_; i < end; ++i) {
      add(blocks_(i) * block_units_, block_units_);
    }
    if (has_last) add(full_blocks * block_units_, units_ % block_units_);
  }
  return joined(std::move(parts));
}

std::vector<Piece> Geometry::pieces(std::span<const Interval> windows,
                                    const Lengths& lengths) const {
  std::vector<Piece> result;
  for (const Interval& stretch : stretches(windows)) {
    if (is_by_documents_) {
      append_pieces(lengths.of_documents(stretch), {0, kNever}, result);
    } else {
      append_pieces(lengths.covering(stretch), stretch, result);
    }
  }
  return result;
}

std::vector<uint64_t> Geometry::windows_of(uint64_t document, Interval tokens) const {
  const Interval units = is_by_documents_ ? Interval{document, document + 1} : tokens;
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
