#include "loader/loss_counter.h"

#include <numeric>

#include "loader/mask.h"

namespace headrace {
namespace {

// By the position at which each ends.
using Masks = std::map<uint64_t, std::optional<Mask>>;

// Calls `read`. False if it met damage that may be ignored.
template <typename Read>
bool is_readable(bool ignores_damage, const Read& read) {
  try {
    read();
    return true;
  } catch (const Error& problem) {
    if (problem.code() != Code::kCorrupt || !ignores_damage) throw;
    return false;
  }
}

Masks masks_of(const Source& source, const Window& window, bool ignores_damage) {
  const auto dataset = source.dataset();
  if (!dataset->has_masks()) return {};
  const size_t width = width_of(dataset->manifest().token_type);
  Masks masks;
  for (const Interval& tokens : source.tokens_of(window)) {
    for (const Dataset::Extent& extent : dataset->extents(tokens)) {
      std::optional<Mask>& mask = masks[extent.tokens.end];
      is_readable(ignores_damage, [&] {
        mask.emplace(dataset->shard(extent.shard).mask,
                     Interval{extent.bytes.begin / width, extent.bytes.end / width},
                     extent.tokens.begin);
      });
    }
  }
  return masks;
}

std::vector<uint64_t> labels_by_row(const Source& source, const Window& window,
                                    bool ignores_damage) {
  std::vector<uint64_t> labels(window.rows);
  PackedRows rows;
  if (!is_readable(ignores_damage, [&] { rows = window.pack(source); })) return labels;
  if (source.is_media()) {
    const std::vector<uint64_t> by_piece =
        source.media()->labels_of(rows.pieces(), window.geometry.epoch());
    auto next = by_piece.begin();
    for (size_t row = 0; row < rows.size(); next += std::ssize(rows[row++]))
      labels[row] = std::reduce(next, next + std::ssize(rows[row]));
    return labels;
  }
  const Masks masks = masks_of(source, window, ignores_damage);
  for (size_t row = 0; row < rows.size(); ++row) {
    for (const Piece& piece : rows[row]) {
      labels[row] += piece.length - 1;
      if (masks.empty()) continue;
      if (const std::optional<Mask>& mask = masks.upper_bound(piece.position)->second) {
        mask->for_each_run({piece.position + 1, piece.position + piece.length},
                           [&](Interval run) { labels[row] -= run.size(); });
      }
    }
  }
  return labels;
}

}  // namespace

LossCounter::LossCounter(const Run& run, const std::vector<std::shared_ptr<const Source>>& sources,
                         bool ignores_damage)
    : plan_(make_plan(run, sources)),
      totals_(
          [sources, ignores_damage](uint32_t source, const Window& window) {
            return labels_by_row(*sources[source], window, ignores_damage);
          },
          sources.front()->aids().for_each) {}

uint64_t LossCounter::count(uint64_t step) {
  const std::vector<uint64_t> labels =
      totals_.of(plan_->unbalanced_rows(step, {0, plan_->shape(step).batch}));
  return std::reduce(labels.begin(), labels.end());
}

}  // namespace headrace
