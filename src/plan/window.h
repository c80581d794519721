// A window: documents that are packed together. Windows are immutable, so any thread may use them.
#pragma once

#include <memory>
#include <vector>

#include "plan/geometry.h"

namespace headrace {

struct Material;

// All that is needed to pack one window.
//
// When long documents are weighted up, one material makes several windows, its copies. Each
// document has its home in one of them, and a long one is repeated in others.
struct Window {
  Geometry geometry;
  std::shared_ptr<const Treatment> treatment;
  std::shared_ptr<const Material> material;
  uint32_t copy = 0;
  uint32_t copies = 1;
  uint64_t rows = 0;

  // What it packs, in the source's order.
  std::vector<Piece> pieces(const Lengths& lengths) const;
  PackedRows pack(std::vector<Piece> own_pieces, const Lengths& lengths) const;
  PackedRows pack(const Lengths& lengths) const { return pack(pieces(lengths), lengths); }
  // The blocks that its pieces lie in; see Geometry::stretches.
  std::vector<Interval> stretches() const;
};

// What windows are made of: some of the geometry's, and what earlier windows had left unread when
// the source's treatment changed.
struct Material {
  struct Leftover {
    Window window;
    std::vector<Interval> unread;  // Rows.
  };

  std::vector<Interval> untouched;  // The geometry's windows.
  std::vector<Leftover> leftovers;
  std::vector<Interval> touched;  // The geometry's windows that all this lies in.
  uint64_t most_tokens = 0;
  uint32_t depth = 0;  // Of leftovers within leftovers.

  static Material of(const Geometry& geometry, Interval windows);
  // Throws kUsage past a limit of depth.
  static Material of(Leftover leftover);
  void add(const Material& other);
};

// The documents of a material that a treatment keeps, before they are dealt to its copies.
class Selected {
 public:
  Selected(const Geometry& geometry, const Treatment& treatment, const Material& material,
           const Lengths& lengths);

  uint32_t copies() const { return copies_; }
  // With the repeats.
  uint64_t tokens() const { return tokens_; }
  std::vector<Piece> of_copy(uint32_t copy) const;

 private:
  friend class Gatherer;

  Selected(std::vector<Piece> pieces, const Treatment& treatment, uint64_t key,
           const Lengths& lengths);
  void select(const Selection& selection, const Lengths& lengths);
  void cut_media(uint32_t row, const Lengths& lengths);

  std::vector<Piece> pieces_;
  std::vector<uint8_t> times_;  // By piece, if there are several copies.
  uint64_t key_;
  uint32_t copies_ = 1;
  uint64_t tokens_ = 0;
};

}  // namespace headrace
