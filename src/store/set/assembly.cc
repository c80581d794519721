#include "store/set/assembly.h"

#include <array>
#include <utility>

namespace headrace {
namespace {

// What stands for a cell beyond the object's end.
constexpr std::array<char, cell_bytes_of(kNever)> kZeros{};

constexpr uint64_t bit(uint64_t number) { return uint64_t{1} << number; }

}  // namespace

Assembly::Assembly(Striping striping, std::string_view sums, uint64_t offset, std::span<char> out)
    : striping_(striping),
      sums_(sums),
      offset_(offset),
      out_(out),
      first_stripe_(offset / striping.cell_bytes() / striping.scheme.data) {
  const unsigned data = striping_.scheme.data;
  const uint64_t end = out.empty() ? 0 : divide_up(offset + out.size(), striping_.cell_bytes());
  for (uint64_t cell = offset / striping_.cell_bytes(); cell < end; ++cell) {
    if (first_stripe_ + stripes_.size() == cell / data)
      stripes_.push_back({std::vector<const char*>(striping_.scheme.shards())});
    stripes_.back().lacking |= bit(cell % data);
  }
  for (unsigned shard = 0; shard < data && !stripes_.empty(); ++shard) {
    if (striping_.cell(first_stripe_ + stripes_.size() - 1, shard).size() == 0)
      stripes_.back().cells[shard] = kZeros.data();
  }
}

Interval Assembly::span_of(uint64_t shards) const {
  Interval span;
  for (size_t index = 0; index < stripes_.size(); ++index) {
    if ((stripes_[index].lacking & shards) == 0) continue;
    if (span.size() == 0) span.begin = first_stripe_ + index;
    span.end = first_stripe_ + index + 1;
  }
  return span;
}

Interval Assembly::lacking() const { return span_of(kNever); }
Interval Assembly::lacking(unsigned shard) const { return span_of(bit(shard)); }

void Assembly::deliver(uint64_t stripe, unsigned shard, const char* cell) {
  uint64_t& lacking = stripes_[stripe - first_stripe_].lacking;
  if ((lacking & bit(shard)) == 0) return;
  lacking &= ~bit(shard);
  const Interval whole = striping_.cell(stripe, shard);
  const uint64_t begin = std::max(whole.begin, offset_);
  char* const target = &out_[begin - offset_];
  if (target != cell)
    std::memcpy(target, cell + (begin - whole.begin),
                std::min(whole.end, offset_ + out_.size()) - begin);
}

void Assembly::add(uint64_t stripe, unsigned shard, const char* cell) {
  Stripe& known = stripes_[stripe - first_stripe_];
  known.cells[shard] = cell;
  known.has_news = true;
  if (striping_.is_plain(shard)) deliver(stripe, striping_.scheme.is_coded() ? shard : 0, cell);
}

void Assembly::solve() {
  for (size_t index = 0; index < stripes_.size(); ++index) {
    Stripe& stripe = stripes_[index];
    if (std::exchange(stripe.has_news, false) && stripe.lacking != 0) solve(first_stripe_ + index);
  }
}

// It tries each choice of parity until one gives the right bytes.
void Assembly::solve(uint64_t stripe) {
  const std::vector<const char*>& cells = stripes_[stripe - first_stripe_].cells;
  const unsigned data = striping_.scheme.data;
  std::vector<unsigned> plain;
  uint64_t parity = 0;
  for (unsigned shard = 0; shard < cells.size(); ++shard) {
    if (cells[shard] == nullptr) continue;
    shard < data ? plain.push_back(shard) : static_cast<void>(parity |= bit(shard - data));
  }
  uint64_t doubted = 0;
  for (uint64_t choice = 1; choice <= parity; ++choice) {
    if ((choice & ~parity) != 0 || plain.size() + std::popcount(choice) != data) continue;
    std::vector<unsigned> sources = plain;
    for (uint64_t rest = choice; rest != 0; rest &= rest - 1)
      sources.push_back(data + std::countr_zero(rest));
    if (!try_with(stripe, sources)) {
      doubted |= choice;
      continue;
    }
    for (uint64_t rest = doubted & ~choice; rest != 0; rest &= rest - 1)
      suspects_.insert(data + std::countr_zero(rest));
    return;
  }
}

bool Assembly::try_with(uint64_t stripe, const std::vector<unsigned>& sources) {
  const Stripe& known = stripes_[stripe - first_stripe_];
  const uint64_t cell_bytes = striping_.cell_bytes();
  if (!scratch_) scratch_ = acquire_for_shards(striping_.scheme.parity * cell_bytes);
  std::vector<unsigned> wanted;
  std::vector<char*> targets;
  for (uint64_t rest = known.lacking; rest != 0; rest &= rest - 1) {
    const uint64_t begin =
        striping_.cell(stripe, wanted.emplace_back(std::countr_zero(rest))).begin;
    const bool fits = begin >= offset_ && begin + cell_bytes <= offset_ + out_.size();
    targets.push_back(fits ? &out_[begin - offset_]
                           : scratch_.get() + (targets.size() * cell_bytes));
  }
  if (!coder_ || sources != coder_sources_ || wanted != coder_wanted_)
    coder_.emplace(coder_sources_ = sources, coder_wanted_ = wanted);
  std::vector<const char*> cells;
  cells.reserve(sources.size());
  for (const unsigned shard : sources) cells.push_back(known.cells[shard]);
  coder_->run(cells, targets, striping_.cell(stripe, 0).size());
  for (size_t index = 0; index < wanted.size(); ++index) {
    const Interval cell = striping_.cell(stripe, wanted[index]);
    if (!is_sound_cell(striping_, sums_, cell.begin, {targets[index], cell.size()})) return false;
  }
  for (size_t index = 0; index < wanted.size(); ++index)
    deliver(stripe, wanted[index], targets[index]);
  return true;
}

}  // namespace headrace
