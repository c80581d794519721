// Numbers the rows of one epoch of one source, window after window, under one treatment.
// Layouts are immutable, so any thread may use them.
#pragma once

#include <memory>
#include <vector>

#include "plan/window.h"

namespace headrace {

// The windows of an epoch whose rows had to be counted. They are the same in every epoch.
struct Census {
  struct Entry {
    Interval windows;  // The geometry's.
    uint32_t copy = 0;
    uint32_t copies = 1;
    EpochSize size;
  };

  // Reads all of the source's lengths.
  Census(const Geometry& geometry, const Treatment& treatment, const Lengths& lengths);

  // Which entry is an epoch's first window, its second and so on. There must be one.
  Permutation order_in(const Geometry& geometry) const;

  std::vector<Entry> entries;
  EpochSize size;
};

class Layout {
 public:
  struct Position {
    uint64_t window = 0;  // As its first row.
    uint64_t row = 0;     // In the window.
    size_t group = 0;
  };

  // A whole epoch. It has a census if the geometry is by documents.
  Layout(const Geometry& geometry, std::shared_ptr<const Treatment> treatment,
         const Census* census);

  // The `unread` rows of `before`, sorted, packed again under another treatment.
  Layout(const Layout& before, const std::vector<Interval>& unread,
         std::shared_ptr<const Treatment> treatment, const Lengths& lengths);

  const Geometry& geometry() const { return geometry_; }
  const Treatment& treatment() const { return *treatment_; }
  uint64_t rows() const { return groups_.empty() ? 0 : groups_.back().rows().end; }

  Position locate(uint64_t row) const;
  Window window_at(const Position& position) const;
  uint64_t rows_of_window_at(const Position& position) const {
    return groups_[position.group].rows_each;
  }

  // The rows that hold some of `document`, rising.
  std::vector<uint64_t> rows_with(uint64_t document, const Lengths& lengths) const;

 private:
  // Consecutive windows with equal numbers of rows.
  struct Group {
    // Each window takes `span` of the geometry's, unless this is one window, with a material.
    Interval windows{0, 1};
    uint64_t span = 1;
    std::shared_ptr<const Material> material;
    uint32_t copy = 0;
    uint32_t copies = 1;
    uint64_t rows_each = 0;
    uint64_t first_row = 0;

    Interval rows() const { return {first_row, first_row + (windows.size() / span * rows_each)}; }
  };
  class Repacker;

  void add(Group group);

  Geometry geometry_;
  std::shared_ptr<const Treatment> treatment_;
  std::vector<Group> groups_;
};

}  // namespace headrace
