#include "plan/window.h"

#include <algorithm>
#include <map>

#include "plan/bucket_rows.h"

namespace headrace {
namespace {

constexpr uint32_t kDeepestMaterial = 2048;
// Reading the lengths of this many documents costs less than a second read.
constexpr uint64_t kBridgedDocuments = 1024;

// Copies keep their documents from epoch to epoch, so that they are counted only once.
uint64_t dealing_key(const Geometry& geometry, const Material& material) {
  return mix(derive(geometry.source_key(), "copies"), material.depth);
}

uint32_t home_of(const Piece& piece, uint64_t key, uint32_t copies) {
  return static_cast<uint32_t>(scale_to(mix(key, piece.document), copies));
}

// Of each piece's whole document. The pieces are in the source's order.
std::vector<uint64_t> document_lengths(const std::vector<Piece>& pieces, const Lengths& lengths) {
  std::vector<uint64_t> result(pieces.size());
  for (size_t begin = 0, end = 1; begin < pieces.size(); begin = end++) {
    while (end < pieces.size() &&
           pieces[end].document - pieces[end - 1].document <= kBridgedDocuments)
      ++end;
    const uint64_t first = pieces[begin].document;
    const std::vector<uint64_t> starts =
        lengths.of_documents({first, pieces[end - 1].document + 1}).starts;
    for (size_t i = begin; i < end; ++i) {
      result[i] = starts[pieces[i].document - first + 1] - starts[pieces[i].document - first];
    }
  }
  return result;
}

// Pieces that a row's end or a block's edge had cut apart are joined again.
std::vector<Piece> rejoined(std::vector<Piece> pieces) {
  std::ranges::sort(pieces, {}, &Piece::position);
  std::vector<Piece> result;
  for (const Piece& piece : pieces) {
    if (!result.empty() && result.back().document == piece.document &&
        result.back().position + result.back().length == piece.position) {
      result.back().length += piece.length;
    } else {
      result.push_back(piece);
    }
  }
  return result;
}

}  // namespace

// Collects a material's pieces. Copies share their material, so each is gathered only once.
class Gatherer {
 public:
  Gatherer(const Geometry& geometry, const Lengths& lengths)
      : geometry_(geometry), lengths_(lengths) {}

  // NOLINTNEXTLINE(misc-no-recursion): bounded by kDeepestMaterial.
  std::vector<Piece> gather(const Material& material) {
    std::vector<Piece> pieces = geometry_.pieces(material.untouched, lengths_);
    if (material.leftovers.empty()) return pieces;
    for (const Material::Leftover& leftover : material.leftovers) add_unread(leftover, pieces);
    return rejoined(std::move(pieces));
  }

 private:
  // Repeats are dropped, and dealt anew if the new treatment has them.
  // NOLINTNEXTLINE(misc-no-recursion): bounded by kDeepestMaterial.
  void add_unread(const Material::Leftover& leftover, std::vector<Piece>& pieces) {
    const Window& window = leftover.window;
    const uint64_t key = dealing_key(geometry_, *window.material);
    auto known = selected_.find(window.material.get());
    if (known == selected_.end()) {
      Selected selected(gather(*window.material), *window.treatment, key, lengths_);
      known = selected_.emplace(window.material.get(), std::move(selected)).first;
    }
    const PackedRows rows = window.pack(known->second.of_copy(window.copy), lengths_);
    if (window.copies == 1) selected_.erase(known);
    for (const Interval& unread : leftover.unread) {
      for (uint64_t row = unread.begin; row < unread.end; ++row) {
        std::ranges::copy_if(rows[row], std::back_inserter(pieces), [&](const Piece& piece) {
          return home_of(piece, key, window.copies) == window.copy;
        });
      }
    }
  }

  const Geometry& geometry_;
  const Lengths& lengths_;
  std::map<const Material*, Selected> selected_;
};

std::vector<Piece> Window::pieces(const Lengths& lengths) const {
  return Selected(geometry, *treatment, *material, lengths).of_copy(copy);
}

PackedRows Window::pack(std::vector<Piece> own_pieces, const Lengths& lengths) const {
  const uint64_t key =
      mix(mix(derive(geometry.epoch_key(), "window"), material->touched.front().begin),
          (uint64_t{material->depth} * kHeaviestLongWeight) + copy);
  const Shuffle& shuffle = treatment->shuffle;
  if (!shuffle.has_buckets()) {
    return headrace::pack(std::move(own_pieces), shuffle.packing, treatment->seq_len, rows, key);
  }
  PackedRows packed = pack_by_bucket(std::move(own_pieces), *treatment, lengths, key);
  if (packed.size() != rows)
    throw Error(Code::kChanged, "document lengths changed after they were counted");
  return packed;
}

std::vector<Interval> Window::stretches() const { return geometry.stretches(material->touched); }

Material Material::of(const Geometry& geometry, Interval windows) {
  return {.untouched = {windows}, .touched = {windows}, .most_tokens = geometry.tokens_in(windows)};
}

Material Material::of(Leftover leftover) {
  const Material& before = *leftover.window.material;
  if (before.depth == kDeepestMaterial) {
    throw Error(Code::kUsage, "seq_len or a filter changes over {} times while one window is read",
                kDeepestMaterial);
  }
  // Taking the unread rows to be full spares every rank from reading every lane's window.
  uint64_t tokens = 0;
  for (const Interval& rows : leftover.unread)
    tokens += rows.size() * leftover.window.treatment->seq_len;
  Material result{.touched = before.touched,
                  .most_tokens = std::min(tokens, before.most_tokens),
                  .depth = before.depth + 1};
  result.leftovers.push_back(std::move(leftover));
  return result;
}

void Material::add(const Material& other) {
  const auto join = [](std::vector<Interval>& to, const std::vector<Interval>& more) {
    to.insert(to.end(), more.begin(), more.end());
    to = joined(std::move(to));
  };
  join(untouched, other.untouched);
  join(touched, other.touched);
  leftovers.insert(leftovers.end(), other.leftovers.begin(), other.leftovers.end());
  most_tokens += other.most_tokens;
  depth = std::max(depth, other.depth);
}

Selected::Selected(const Geometry& geometry, const Treatment& treatment, const Material& material,
                   const Lengths& lengths)
    : Selected(Gatherer(geometry, lengths).gather(material), treatment,
               dealing_key(geometry, material), lengths) {}

Selected::Selected(std::vector<Piece> pieces, const Treatment& treatment, uint64_t key,
                   const Lengths& lengths)
    : pieces_(std::move(pieces)), key_(key) {
  select(treatment.selection, lengths);
  if (treatment.keeps_documents_whole()) cut_media(treatment.longest_row(), lengths);
}

void Selected::cut_media(uint32_t row, const Lengths& lengths) {
  std::vector<Piece> pieces;
  std::vector<uint8_t> times;
  size_t copied = 0;
  const auto add = [&](const Piece& piece, size_t like) {
    pieces.push_back(piece);
    if (!times_.empty()) times.push_back(times_[like]);
  };
  for (size_t i = 0; i < pieces_.size(); ++i) {
    Piece piece = pieces_[i];
    if (piece.length <= row) continue;
    const std::vector<uint32_t> parts = lengths.cut(piece, row);
    if (parts.empty()) return;
    for (; copied < i; ++copied) add(pieces_[copied], copied);
    for (const uint32_t length : parts) {
      add({piece.document, piece.position, piece.offset, length}, i);
      piece.position += length;
      piece.offset += length;
    }
    ++copied;
  }
  if (copied == 0) return;
  for (; copied < pieces_.size(); ++copied) add(pieces_[copied], copied);
  pieces_ = std::move(pieces);
  times_ = std::move(times);
}

void Selected::select(const Selection& selection, const Lengths& lengths) {
  if (selection.key() == 0) {
    for (const Piece& piece : pieces_) tokens_ += piece.length;
    return;
  }
  const std::vector<uint64_t> whole = selection.needs_lengths()
                                          ? document_lengths(pieces_, lengths)
                                          : std::vector<uint64_t>(pieces_.size());
  for (size_t i = 0; i < whole.size(); ++i) {
    const Piece piece = pieces_[i];
    if (!selection.filter.keeps(piece.document, whole[i])) continue;
    const uint32_t weight =
        whole[i] >= selection.long_from ? selection.long_weight : Selection::kOnce;
    const uint64_t times =
        (weight + (mix(key_, piece.document) % Selection::kOnce)) / Selection::kOnce;
    pieces_[times_.size()] = piece;
    times_.push_back(static_cast<uint8_t>(times));
    copies_ = std::max<uint32_t>(copies_, times_.back());
    tokens_ += times * piece.length;
  }
  pieces_.resize(times_.size());
}

std::vector<Piece> Selected::of_copy(uint32_t copy) const {
  if (copies_ == 1) return pieces_;
  std::vector<Piece> result;
  for (size_t i = 0; i < pieces_.size(); ++i) {
    if ((copy + copies_ - home_of(pieces_[i], key_, copies_)) % copies_ < times_[i]) {
      result.push_back(pieces_[i]);
    }
  }
  return result;
}

}  // namespace headrace
