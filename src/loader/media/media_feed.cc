#include "loader/media/media_feed.h"

#include <algorithm>

#include "base/process.h"
#include "base/settings.h"
#include "base/text.h"
#include "loader/media/composer.h"
#include "loader/media/seat.h"

namespace headrace {
namespace {

using media::Kind;

constexpr std::array<Kind, 3> kKinds = {Kind::kImage, Kind::kVideo, Kind::kAudio};
constexpr unsigned kMostUsualThreads = 32;
constexpr uint64_t kAlignment = 64;

// The ranks of a host share its cores.
unsigned usual_threads() {
  const uint64_t ranks =
      std::strtoull(environment("LOCAL_WORLD_SIZE").value_or("1").c_str(), nullptr, 10);
  return static_cast<unsigned>(
      std::clamp<uint64_t>(available_cores() / std::max<uint64_t>(ranks, 1), 1, kMostUsualThreads));
}

// None unless the recipe gives all of a batch's results of that kind one shape.
std::optional<Stack> stack_of(const OpenRecipe& recipe, Kind kind) {
  std::set<std::string> shapes;
  Stack stack{.is_by_row = true};
  for (const auto& source : recipe.media()) {
    const media::Contract& contract = source->contract();
    stack.is_by_row = stack.is_by_row && contract.expects_one_in_a_row(kind);
    if (!contract.declares(kind)) continue;
    shapes.insert(contract.common_shape(kind));
    stack.shape = usual_job(contract, kind);
  }
  const bool is_one =
      shapes.size() == 1 || (!shapes.empty() && recipe.recipe().shuffle.buckets.is_by_source);
  return is_one && !shapes.contains("") ? std::optional(stack) : std::nullopt;
}

// For the items of one kind, after the bytes that `media` has.
void give_slots(std::vector<Seat>& seats, Kind kind, uint64_t rows, BatchMedia& media) {
  std::optional<Stack>& stack = media.stacks.at(static_cast<size_t>(kind));
  std::vector<std::pair<uint32_t, Item*>> items;
  for (Seat& seat : seats) {
    for (Item& item : seat.items()) {
      if (item.job.kind == kind) items.emplace_back(seat.row(), &item);
    }
  }
  if (stack && !items.empty()) stack->shape = items.front().second->job;
  for (size_t i = 1; i < items.size() && stack; ++i) {
    stack->is_by_row = stack->is_by_row && items[i].first != items[i - 1].first;
    if (!has_same_shape(items[i].second->job, stack->shape)) stack.reset();
  }
  const uint64_t start = media.bytes = divide_up(media.bytes, kAlignment) * kAlignment;
  for (uint32_t i = 0; i < items.size(); ++i) {
    Item& item = *items[i].second;
    item.number = stack && stack->is_by_row ? items[i].first : i;
    const uint64_t at = stack ? start + (item.number * item.job.result_bytes()) : media.bytes;
    item.slot = {at, media.bytes = at + item.job.result_bytes()};
  }
  if (!stack) return;
  stack->offset = start;
  stack->count = stack->is_by_row ? rows : items.size();
  media.bytes = start + (stack->count * stack->shape.result_bytes());
}

void clear_rows_without(Kind kind, BatchMedia& media) {
  const std::optional<Stack>& stack = media.stacks.at(static_cast<size_t>(kind));
  if (!stack || !stack->is_by_row) return;
  std::vector<bool> has_one(stack->count);
  for (const PlacedSample& sample : media.samples) {
    has_one[sample.row] = std::ranges::any_of(
        sample.items, [kind](const Item& item) { return item.job.kind == kind; });
  }
  const uint64_t each = stack->shape.result_bytes();
  for (size_t row = 0; row < has_one.size(); ++row) {
    if (!has_one[row]) std::fill_n(media.buffer.get() + stack->offset + (row * each), each, '\0');
  }
}

std::vector<Seat> seats_in(std::span<const RowToRead> rows, const BatchStyle& style, Batch& batch) {
  std::vector<Seat> seats;
  for (uint32_t row = 0; row < rows.size(); ++row) {
    if (!rows[row].window || !rows[row].window->source().is_media()) continue;
    std::span<const Piece> pieces;
    try {
      pieces = rows[row].window->row(rows[row].row);
    } catch (const Error& problem) {
      if (problem.code() != Code::kCorrupt || !style.masks_damage) throw;
      batch.damage.push_back({.row = row, .source = rows[row].source, .problem = problem.what()});
    }
    uint32_t start = 0;
    for (const Piece& piece : pieces) {
      check_interrupt();
      seats.emplace_back(rows[row], row, std::exchange(start, start + piece.length), piece, style);
    }
  }
  return seats;
}

}  // namespace

std::unique_ptr<MediaFeed> MediaFeed::make(const OpenRecipe& recipe, const Run& run,
                                           const LoaderOptions& options, const BatchStyle& style) {
  if (std::ranges::none_of(run.sources,
                           [](const auto& source) { return source.second.is_media(); }))
    return nullptr;
  return std::make_unique<MediaFeed>(recipe, options, style);
}

// An eighth of the memory is for each of: idle buffers, bytes read ahead, and results on their way.
MediaFeed::MediaFeed(const OpenRecipe& recipe, const LoaderOptions& options,
                     const BatchStyle& style)
    : style_(style),
      limit_bytes_(options.media_memory_bytes / 8 * 5),
      buffers_(options.media_memory_bytes / 8),
      decoder_({options.threads != 0 ? options.threads : usual_threads(),
                options.media_memory_bytes / 8, options.decode_timeout},
               options.offloads ? Offload::make(recipe.media()) : nullptr) {
  for (const Kind kind : kKinds) stacks_.at(static_cast<size_t>(kind)) = stack_of(recipe, kind);
  const media::Contract contract =
      recipe.media().empty() ? media::Contract() : recipe.media().front()->contract();
  row_tokens_ = contract.row_tokens;
  // Padding inside a segment is what the next token is predicted from.
  for (size_t modality = 0; modality < sees_.size(); ++modality)
    sees_.at(modality) = contract.framings.at(modality).sees & 0x3eU;
}

void MediaFeed::admit(uint64_t turn, uint64_t bytes) {
  if (bytes > limit_bytes_ && bytes > available_memory_bytes()) {
    throw Error(Code::kUsage, "one batch's media would take {}, more than this machine has",
                format_size(bytes));
  }
  std::unique_lock lock(mutex_);
  wait_interruptibly(moved_, lock, [&] {
    return next_turn_ == turn && (held_bytes_ == 0 || held_bytes_ + bytes <= limit_bytes_);
  });
  ++next_turn_;
  held_bytes_ += bytes;
  moved_.notify_all();
}

void MediaFeed::note_taken(const Batch& batch) {
  decoder_.note_taken();
  const std::lock_guard lock(mutex_);
  held_bytes_ -= batch.media->bytes + batch.media->kept_bytes;
  moved_.notify_all();
}

void MediaFeed::build(uint64_t turn, std::span<const RowToRead> rows, Batch& batch) {
  std::vector<Seat> seats = seats_in(rows, style_, batch);
  BatchMedia& media = *(batch.media = std::make_shared<BatchMedia>());
  media.stacks = stacks_;
  for (const Kind kind : kKinds) give_slots(seats, kind, rows.size(), media);
  for (const Seat& seat : seats) media.kept_bytes += seat.kept_bytes();
  admit(turn, media.bytes + media.kept_bytes);
  media.buffer = buffers_.acquire(std::max(media.bytes, kAlignment));
  media.sees = sees_;
  media.threads = decoder_.threads();
  while (true) {
    std::vector<Decoder::Task> tasks;
    for (Seat& seat : seats) seat.add_tasks(media.buffer, tasks);
    if (tasks.empty()) break;
    const std::vector<Decoder::Outcome> outcomes = decoder_.run(turn, std::move(tasks));
    std::span<const Decoder::Outcome> rest = outcomes;
    for (Seat& seat : seats) rest = seat.take_outcomes(rest);
  }
  for (Seat& seat : seats)
    media.samples.push_back(std::move(seat).finish(media.buffer, batch.damage));
  for (const Kind kind : kKinds) clear_rows_without(kind, media);
}

}  // namespace headrace
