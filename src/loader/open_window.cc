#include "loader/open_window.h"

#include <algorithm>

#include "plan/balance.h"

namespace headrace {
namespace {

constexpr uint32_t kUsesBeforeResident = 4;
constexpr std::chrono::milliseconds kSlowRead{3};
constexpr uint32_t kMostRefetches = 4;
// Longer stretches are divided, so that reading one never holds up a batch for long.
constexpr uint64_t kLongestBlockBytes = kMiB;
// What a filter or another copy has left out is read too, if that is cheaper than a second read.
constexpr uint64_t kBridgedBytes = 32 * kKiB;

}  // namespace

OpenWindow::OpenWindow(Window window, std::shared_ptr<const Source> source,
                       std::shared_ptr<WindowMemory> memory)
    : window_(std::move(window)), source_(std::move(source)), memory_(std::move(memory)) {}

OpenWindow::~OpenWindow() {
  memory_->packing_bytes -= counted_bytes_;
  memory_->promised_bytes -= promised_bytes_;
  memory_->cached_bytes -= cached_bytes_;
}

std::span<const Piece> OpenWindow::row(uint64_t number) {
  pack_once();
  return rows_[number];
}

void OpenWindow::pack_once() {
  if (packed_.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(packing_mutex_);
  if (!packed_.load(std::memory_order_relaxed)) pack();
  packed_.store(true, std::memory_order_release);
}

uint64_t OpenWindow::cost_of_row(uint64_t number) {
  const std::span<const Piece> own = row(number);
  if (!source_->is_media()) return attention_cost(own);
  const std::lock_guard lock(packing_mutex_);
  if (costs_.empty()) costs_ = row_costs(rows_, *source_);
  return costs_[number];
}

void OpenWindow::pack() {
  rows_ = window_.pack(source_->is_media() ? window_.pieces(*source_) : find_blocks(), *source_);
  counted_bytes_ = sizeof(*this) + rows_.memory_bytes() + (blocks_.size() * sizeof(Block)) +
                   (over_long_.size() * sizeof(uint64_t));
  memory_->packing_bytes += counted_bytes_;
}

// Returns the window's pieces.
std::vector<Piece> OpenWindow::find_blocks() {
  const auto dataset = source_->dataset();
  type_ = dataset->manifest().token_type;
  width_ = width_of(type_);
  has_masks_ = dataset->has_masks();
  over_long_.clear();
  const uint32_t longest_row = window_.treatment->longest_row();
  std::vector<Piece> pieces = window_.pieces(*source_);
  blocks_.clear();
  block_ends_.clear();
  Interval stretch;
  for (const Piece& piece : pieces) {
    if (piece.length > longest_row && piece.offset == 0) over_long_.push_back(piece.position);
    if (stretch.size() == 0 || (piece.position - stretch.end) * width_ > kBridgedBytes ||
        (piece.position + piece.length - stretch.begin) * width_ > kLongestBlockBytes) {
      add_blocks(*dataset, std::exchange(stretch, {piece.position, piece.position}));
    }
    stretch.end = piece.position + piece.length;
  }
  add_blocks(*dataset, stretch);
  return pieces;
}

void OpenWindow::add_blocks(const Dataset& dataset, Interval tokens) {
  if (tokens.size() == 0) return;
  for (const Dataset::Extent& extent : dataset.extents(tokens)) {
    Block& block = blocks_.emplace_back();
    block.tokens = extent.tokens;
    block.bytes = extent.bytes;
    block.file = &dataset.shard(extent.shard).tokens;
    if (has_masks_) block.mask_file = &dataset.shard(extent.shard).mask;
    block_ends_.push_back(extent.tokens.end);
  }
}

const char* OpenWindow::make_resident(Block& block) {
  Interval range = block.bytes;
  if (block.file->is_remote()) {  // The cache then fills the buffer itself, with no copy.
    const Interval pages = pages_of(range);
    range = {pages.begin * kPageBytes, std::min(pages.end * kPageBytes, block.file->size())};
  }
  range = block.file->widened(range);
  block.file->will_need(range);  // From a cold disk it then comes as one request.
  Buffer buffer = memory_->blocks.acquire(range.size());
  try {
    block.file->read_widened(range, buffer.get());
    if (has_masks_)
      block.mask = std::make_unique<const Mask>(*block.mask_file, shard_tokens_of(block.bytes),
                                                block.tokens.begin);
  } catch (const Error& problem) {
    // Its pieces are then read by themselves, so that damage is met only by those that have it.
    if (problem.code() == Code::kCorrupt) return nullptr;
    throw;
  }
  block.buffer = std::move(buffer);
  const char* first = block.buffer.get() + (block.bytes.begin - range.begin);
  block.resident.store(first, std::memory_order_release);
  return first;
}

OpenWindow::Block& OpenWindow::block_of(const Piece& piece) {
  return blocks_[std::ranges::upper_bound(block_ends_, piece.position) - block_ends_.begin()];
}

bool OpenWindow::starts_over_long(const Piece& piece) const {
  return piece.offset == 0 && std::ranges::binary_search(over_long_, piece.position);
}

const Mask* OpenWindow::read_mask(const Piece& piece, Mask& scratch) {
  const Block& block = block_of(piece);
  if (block.resident.load(std::memory_order_acquire) != nullptr) return block.mask.get();
  scratch = Mask(*block.mask_file, shard_tokens_of(bytes_of(block, piece)), piece.position);
  return &scratch;
}

void OpenWindow::fetch(const Block& block, Interval bytes) const {
  block.file->fetch(bytes);
  if (has_masks_) block.mask_file->fetch(Mask::bytes_of(shard_tokens_of(bytes)));
}

const char* OpenWindow::peek(const Piece& piece) {
  const Block& block = block_of(piece);
  const char* resident = block.resident.load(std::memory_order_acquire);
  return resident == nullptr ? nullptr
                             : resident + ((piece.position - block.tokens.begin) * width_);
}

Interval OpenWindow::bytes_of(const Block& block, const Piece& piece) const {
  const uint64_t begin = block.bytes.begin + ((piece.position - block.tokens.begin) * width_);
  return {begin, begin + (piece.length * width_)};
}

const char* OpenWindow::read(const Piece& piece, std::string& scratch) {
  Block& block = block_of(piece);
  const Interval bytes = bytes_of(block, piece);
  const char* resident = block.resident.load(std::memory_order_acquire);
  const Supply supply = supply_;
  // One thread gets past this for each turn of `uses`; the others meanwhile read their own pieces.
  if (resident == nullptr && (supply == Supply::kOnDemand || supply == Supply::kCache) &&
      ++block.uses == kUsesBeforeResident) {
    if (memory_->has_room_for_tokens(block.bytes.size())) {
      resident = make_resident(block);
    } else {
      block.uses = 0;
    }
  }
  if (resident != nullptr) return resident + (bytes.begin - block.bytes.begin);
  if (supply != Supply::kCache && supply != Supply::kMemory)
    return block.file->read(bytes, scratch).data();
  // A slow read shows that the block was evicted or never came. The rest of it then comes at once.
  const auto start = Clock::now();
  const char* const stored = block.file->read(bytes, scratch).data();
  if (since(start) > kSlowRead && ++block.refetches <= kMostRefetches) fetch(block, block.bytes);
  return stored;
}

void OpenWindow::set_supply(Supply supply, uint64_t bytes) {
  supply_ = supply;
  if (supply == Supply::kMemory) {
    promised_bytes_ = bytes;
    memory_->promised_bytes += bytes;
  } else if (supply == Supply::kCache) {
    stock(bytes);
  } else {
    ++single_rows_;
  }
}

void OpenWindow::stock(uint64_t bytes) {
  if (is_stocked()) return;
  cached_bytes_ = bytes;
  memory_->cached_bytes += bytes;
}

size_t OpenWindow::count_blocks() {
  pack_once();
  if (source_->is_media()) {
    const std::lock_guard lock(packing_mutex_);
    if (ranges_.empty()) ranges_ = source_->ranges_of(window_);
    return ranges_.size();
  }
  uint64_t bytes = 0;
  for (const Block& block : blocks_) bytes += block.bytes.size();
  redeem(promised_bytes_ - std::min<uint64_t>(promised_bytes_, bytes));
  return blocks_.size();
}

void OpenWindow::redeem(uint64_t bytes) {
  uint64_t left = promised_bytes_;
  while (!promised_bytes_.compare_exchange_weak(left, left - std::min(left, bytes))) {
  }
  memory_->promised_bytes -= std::min(left, bytes);
}

void OpenWindow::fetch_block(size_t number, Supply where) {
  if (source_->is_media()) {
    source_->media()->dataset().fetch(ranges_[number]);
    return;
  }
  Block& block = blocks_[number];
  if (where == Supply::kMemory) {
    redeem(block.bytes.size());
    make_resident(block);
  } else {
    fetch(block, block.bytes);
  }
}

void OpenWindow::fetch_piece(const Piece& piece) {
  if (source_->is_media()) {
    source_->media()->dataset().open(piece.document);
    return;
  }
  const Block& block = block_of(piece);
  fetch(block, bytes_of(block, piece));
}

}  // namespace headrace
