#include "loader/media/seat.h"

#include <algorithm>

#include "base/random.h"
#include "base/text.h"
#include "loader/media/composer.h"

namespace headrace {
namespace {

// In the second half of them, a stand-in's text may be shortened to fit.
constexpr uint64_t kMostAttempts = 48;
constexpr uint64_t kLargestKeptBytes = 256 * kMiB;

// Text that could not be read has no tokens, and would be missing without a word.
std::string known_problem(const media::Contract& contract, const OpenSample& sample,
                          std::span<const Decoding> items) {
  for (const Decoding& item : items) {
    if (std::string problem = item.problem(); !problem.empty()) return problem;
  }
  const std::vector<media::Part>& parts = sample.sample().parts;
  for (size_t i = 0; i < parts.size() && contract.row_tokens != 0; ++i) {
    if (!is_media(parts[i].kind) && !parts[i].problem.empty() &&
        (!contract.fields || media::matches(*contract.fields, parts[i].name)))
      return fmt::format("{}: {}", sample.origin(i), parts[i].problem);
  }
  return "";
}

}  // namespace

Seat::Seat(const RowToRead& from, uint32_t row, uint32_t start, const Piece& piece,
           const BatchStyle& style)
    : from_(&from),
      style_(&style),
      source_(from.window->source().media()),
      piece_(piece),
      placed_{.row = row,
              .start = start,
              .source = from.source,
              .planned = piece.document,
              .document = piece.document} {
  try {
    seat(open(piece.document, piece));
    planned_key_ = placed_.key;
    if (!occupant_.problem.empty()) replace(occupant_.problem);
  } catch (const Error& problem) {
    mask_or_throw(problem);
  }
  if (occupant_.fits || is_settled_) return;
  throw Error(
      Code::kInvalid,
      "{}: sample {} ({}): its media, actions and boundaries take more than the {} tokens of a row",
      source_->dataset().place().key, piece.document, quote(placed_.key),
      source_->contract().row_tokens.value_or(0))
      .with_hint("raise seq_len, or use packing = 'whole', which can spread a sample over rows");
}

Seat::Occupant Seat::open(uint64_t document, const std::optional<Piece>& piece) const {
  const media::Contract& contract = source_->contract();
  Occupant result{.laid_out = source_->open(document, from_->epoch)};
  std::vector<media::Element>& elements = result.laid_out.elements;
  for (const uint32_t item : source_->items_in(elements, piece.value_or(Piece{.length = ~0U})))
    result.items.emplace_back(source_, result.laid_out, item);
  result.problem = known_problem(contract, *result.laid_out.sample, result.items);
  if (piece && !contract.row_tokens) {
    uint64_t at = 0;
    for (const media::Element& element : elements) {  // Only a bad item is ever cut.
      if (element.is_item() && at < piece->offset && piece->offset < at + element.length)
        result.problem =
            Decoding(source_, result.laid_out, static_cast<uint32_t>(&element - elements.data()))
                .problem();
      at += element.length;
    }
    result.tokens = {piece->offset, uint64_t{piece->offset} + piece->length};
  } else if (const uint32_t room = contract.row_tokens.value_or(piece_.length); room > 0) {
    result.is_shortened = length_of(elements) > room;
    result.fits = shorten(contract, elements, room);
    result.tokens = {0, contract.row_tokens ? length_of(elements) : room};
  }
  return result;
}

void Seat::seat(Occupant occupant) {
  occupant_ = std::move(occupant);
  placed_.document = occupant_.laid_out.document;
  placed_.key = occupant_.laid_out.sample->sample().key;
  placed_.is_shortened = occupant_.is_shortened;
  placed_.items.resize(occupant_.items.size());
  for (size_t i = 0; i < placed_.items.size(); ++i) {
    const Decoding& work = occupant_.items[i];
    const media::Element& element = occupant_.laid_out.elements[work.element];
    placed_.items[i] = {.element = work.element,
                        .field = occupant_.laid_out.part_of(element).name,
                        .time_us = element.time_us,
                        .job = work.job,
                        .hash = work.hash,
                        .number = placed_.items[i].number,
                        .slot = placed_.items[i].slot};
    // Nothing is allocated for a result past the limit.
    if (work.result_bytes() > media::kLargestResultBytes)
      placed_.items[i].job = {.kind = work.job.kind};
  }
}

void Seat::mask_or_throw(const Error& problem) {
  if (problem.code() != Code::kCorrupt) throw;
  from_->window->source().meter().add(Meter::kFailure);
  if (!style_->masks_damage) throw;
  damage_ = {placed_.row, placed_.source, placed_.planned, problem.what()};
  placed_.is_masked = is_settled_ = true;
}

bool Seat::can_stand_in(const Occupant& other) const {
  const media::Contract& contract = source_->contract();
  const auto group = [&contract](const LaidOut& one) {
    return group_of(contract, one.sample->sample(), one.elements);
  };
  const bool may_shorten = contract.row_tokens || attempts_ > kMostAttempts / 2;
  if (!other.fits || !other.problem.empty() || (other.is_shortened && !may_shorten) ||
      other.items.empty() != placed_.items.empty() ||
      group(other.laid_out) != group(occupant_.laid_out))
    return false;
  // Of a sample that could not be probed, only the first kind is sure.
  if (!has_slots_)
    return other.items.empty() || other.items[0].job.kind == placed_.items[0].job.kind;
  return std::ranges::equal(
      placed_.items, other.items, [&](const Item& item, const Decoding& work) {
        return item.job.kind == work.job.kind && work.result_bytes() <= item.slot.size() &&
               (contract.common_shape(work.job.kind).empty() || has_same_shape(item.job, work.job));
      });
}

void Seat::replace(std::string problem) {
  if (!damage_) damage_ = {placed_.row, placed_.source, placed_.planned, std::move(problem), true};
  const std::span<const Piece> others = from_->window->pieces();
  const uint64_t key = derive(source_->key_of(piece_.document, from_->epoch), "replacement");
  while (attempts_ < kMostAttempts) {
    const uint64_t document = others[scale_to(mix(key, attempts_++), others.size())].document;
    if (document == piece_.document) continue;
    Occupant other = open(document, std::nullopt);
    if (!can_stand_in(other)) continue;
    seat(std::move(other));
    return;
  }
  placed_.is_masked = is_settled_ = true;
}

void Seat::add_tasks(const Buffer& buffer, std::vector<Decoder::Task>& tasks) {
  has_slots_ = true;
  for (size_t i = 0; i < placed_.items.size() && !is_settled_; ++i)
    tasks.push_back({occupant_.items[i], buffer, placed_.items[i].slot.begin});
}

std::span<const Decoder::Outcome> Seat::take_outcomes(std::span<const Decoder::Outcome> outcomes) {
  if (is_settled_) return outcomes;
  std::string undecodable;
  try {
    for (size_t i = 0; i < placed_.items.size(); ++i) {
      placed_.items[i].decode_time = outcomes[i].time;
      placed_.items[i].is_from_node = outcomes[i].is_from_node;
      placed_.items[i].was_late = outcomes[i].was_late;
      const std::string problem =
          outcomes[i].failure ? occupant_.items[i].explain(outcomes[i].failure) : "";
      if (undecodable.empty()) undecodable = problem;
    }
    is_settled_ = undecodable.empty();
    if (!is_settled_) replace(std::move(undecodable));
  } catch (const Error& problem) {
    mask_or_throw(problem);
  }
  return outcomes.subspan(placed_.items.size());
}

bool Seat::keeps(const media::Part& part) const {
  const auto& keep = source_->contract().keep;
  return keep ? media::matches(*keep, part.name) : !is_media(part.kind);
}

uint64_t Seat::kept_bytes() const {
  if (placed_.is_masked) return 0;
  uint64_t bytes = 0;
  for (const media::Part& part : occupant_.laid_out.sample->sample().parts)
    bytes += keeps(part) ? std::min(part.bytes, kLargestKeptBytes) : 0;
  return bytes;
}

void Seat::keep_parts() {
  const OpenSample& sample = *occupant_.laid_out.sample;
  for (size_t number = 0; number < sample.sample().parts.size(); ++number) {
    const media::Part& part = sample.sample().parts[number];
    if (!keeps(part)) continue;
    if (part.bytes > kLargestKeptBytes) {
      throw Error(Code::kInvalid, "{}: is {}, and a field that is kept may be {}",
                  sample.origin(number), format_size(part.bytes), format_size(kLargestKeptBytes))
          .with_hint("name the fields to `keep` in [media]");
    }
    std::string& bytes = placed_.kept.emplace_back(part.name, std::string(part.bytes, '\0')).second;
    if (!bytes.empty()) sample.read(number, 0, bytes);
  }
}

PlacedSample Seat::finish(const Buffer& buffer, std::vector<Damage>& damage) && {
  const auto pad_id = static_cast<uint32_t>(style_->pad_id);
  try {
    if (!placed_.is_masked) keep_parts();
  } catch (const Error& problem) {
    mask_or_throw(problem);
  }
  if (placed_.is_masked) {
    placed_.kept.clear();
    placed_.document = placed_.planned;
    placed_.key = planned_key_;
    for (Item& item : placed_.items) item.hash.clear();
    compose_padding(source_->contract().row_tokens ? 0 : piece_.length, pad_id, placed_);
    for (const Item& item : placed_.items)
      std::fill_n(buffer.get() + item.slot.begin, item.slot.size(), '\0');
  } else {
    compose(source_->contract(), occupant_.laid_out, occupant_.tokens, pad_id, placed_);
    if (damage_) damage_->replacement = placed_.document;
  }
  if (damage_) damage.push_back(std::move(*damage_));
  return std::move(placed_);
}

}  // namespace headrace
