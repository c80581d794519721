#include "loader/open_window.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr uint32_t kUsesBeforeResident = 4;
// Longer stretches are divided, so that reading one never holds up a batch for long.
constexpr uint64_t kLongestBlockBytes = kMiB;

}  // namespace

OpenWindow::OpenWindow(Window window, std::shared_ptr<const Source> source,
                       std::shared_ptr<WindowMemory> memory)
    : window_(std::move(window)), source_(std::move(source)), memory_(std::move(memory)) {}

OpenWindow::~OpenWindow() { memory_->packing_bytes -= counted_bytes_; }

std::span<const Piece> OpenWindow::row(uint64_t number) {
  if (!packed_.load(std::memory_order_acquire)) {
    const std::lock_guard lock(packing_mutex_);
    if (!packed_.load(std::memory_order_relaxed)) pack();
    packed_.store(true, std::memory_order_release);
  }
  return rows_[number];
}

void OpenWindow::pack() {
  const auto dataset = source_->dataset();
  type_ = dataset->manifest().token_type;
  width_ = width_of(type_);
  std::vector<Piece> pieces = window_.pieces(*source_);
  blocks_.clear();
  block_ends_.clear();
  Interval stretch;
  for (const Piece& piece : pieces) {
    if (piece.position != stretch.end ||
        (stretch.size() + piece.length) * width_ > kLongestBlockBytes) {
      add_blocks(*dataset, std::exchange(stretch, {piece.position, piece.position}));
    }
    stretch.end += piece.length;
  }
  add_blocks(*dataset, stretch);
  rows_ = window_.pack(std::move(pieces));
  counted_bytes_ = sizeof(*this) + rows_.memory_bytes() + (blocks_.size() * sizeof(Block));
  memory_->packing_bytes += counted_bytes_;
}

void OpenWindow::add_blocks(const Dataset& dataset, Interval tokens) {
  if (tokens.size() == 0) return;
  for (const Dataset::Extent& extent : dataset.extents(tokens)) {
    Block& block = blocks_.emplace_back();
    block.tokens = extent.tokens;
    block.bytes = extent.bytes;
    block.file = &dataset.shard(extent.shard).tokens;
    block_ends_.push_back(extent.tokens.end);
  }
}

// One thread gets here for each turn of `uses`; the others meanwhile read their own pieces.
const char* OpenWindow::make_resident(Block& block) {
  const Interval range = block.file->widened(block.bytes);
  if (!memory_->has_room_for_tokens(range.size())) {
    block.uses = 0;
    return nullptr;
  }
  block.file->will_need(range);  // From a cold disk it then comes as one request.
  block.buffer = memory_->blocks.acquire(range.size());
  block.file->read_widened(range, block.buffer.get());
  const char* first = block.buffer.get() + (block.bytes.begin - range.begin);
  block.resident.store(first, std::memory_order_release);
  return first;
}

OpenWindow::Block& OpenWindow::block_of(const Piece& piece) {
  return blocks_[std::ranges::upper_bound(block_ends_, piece.position) - block_ends_.begin()];
}

const char* OpenWindow::peek(const Piece& piece) {
  const Block& block = block_of(piece);
  const char* resident = block.resident.load(std::memory_order_acquire);
  return resident == nullptr ? nullptr
                             : resident + ((piece.position - block.tokens.begin) * width_);
}

const char* OpenWindow::read(const Piece& piece, std::string& scratch) {
  Block& block = block_of(piece);
  const uint64_t skip = (piece.position - block.tokens.begin) * width_;
  const char* resident = block.resident.load(std::memory_order_acquire);
  if (resident == nullptr && ++block.uses == kUsesBeforeResident) resident = make_resident(block);
  if (resident != nullptr) return resident + skip;
  const uint64_t begin = block.bytes.begin + skip;
  return block.file->read({begin, begin + (piece.length * width_)}, scratch).data();
}

}  // namespace headrace
