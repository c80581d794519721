// One segment of a media source while its batch is built, and the sample that fills it.
//
// A sample that cannot be decoded is replaced by another of its window, chosen by the seed, the
// sample and the epoch, that has the same kinds of item and fits. Nothing else moves, so every
// replay and every world size agree.
#pragma once

#include "loader/batch.h"
#include "loader/media/decoder.h"

namespace headrace {

// Its calls come in this order, with those for tasks repeated until it adds none.
class Seat {
 public:
  // Keeps references to `from` and `style`.
  Seat(const RowToRead& from, uint32_t row, uint32_t start, const Piece& piece,
       const BatchStyle& style);

  uint32_t row() const { return placed_.row; }
  // The caller gives them their slots.
  std::span<Item> items() { return placed_.items; }
  uint64_t kept_bytes() const;
  void add_tasks(const Buffer& buffer, std::vector<Decoder::Task>& tasks);
  // Its own come first. Returns the others.
  std::span<const Decoder::Outcome> take_outcomes(std::span<const Decoder::Outcome> outcomes);
  PlacedSample finish(const Buffer& buffer, std::vector<Damage>& damage) &&;

 private:
  struct Occupant {
    LaidOut laid_out;
    std::vector<Decoding> items;
    Interval tokens;
    std::string problem;  // That the index knows of.
    bool fits = true;
    bool is_shortened = false;
  };

  Occupant open(uint64_t document, const std::optional<Piece>& piece) const;
  bool can_stand_in(const Occupant& other) const;
  void seat(Occupant occupant);
  void replace(std::string problem);
  // With the exception that is being handled.
  void mask_or_throw(const Error& problem);
  bool keeps(const media::Part& part) const;
  void keep_parts();

  const RowToRead* from_;
  const BatchStyle* style_;
  std::shared_ptr<const MediaSource> source_;
  Piece piece_;
  Occupant occupant_;
  PlacedSample placed_;
  std::string planned_key_;
  bool has_slots_ = false;
  bool is_settled_ = false;
  uint64_t attempts_ = 0;
  std::optional<Damage> damage_;
};

}  // namespace headrace
