#include "store/read_ahead.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <list>

#include "base/buffer_pool.h"
#include "base/error.h"
#include "base/workers.h"
#include "store/forwarding_store.h"

namespace headrace {
namespace {

constexpr uint64_t kSmallestPieceBytes = 256 * kKiB;
// What a piece costs at least, which bounds their number.
constexpr uint64_t kLeastChargeBytes = 32 * kKiB;
// After this long without a read, a file's pieces may go to one that has none.
constexpr Duration kStaleAfter = std::chrono::seconds(30);

uint64_t charge_for(uint64_t bytes) { return std::max(bytes, kLeastChargeBytes); }

// It is charged until the last holder lets go, which may be the thread that fetches it.
struct Piece {
  Piece(Interval wanted, std::atomic<uint64_t>& held) : range(wanted), held_bytes(held) {
    held_bytes += charge_for(range.size());
  }
  ~Piece() { held_bytes -= charge_for(range.size()); }
  Piece(const Piece&) = delete;
  Piece& operator=(const Piece&) = delete;

  Interval range;
  std::atomic<uint64_t>& held_bytes;
  std::stop_source stop;
  std::condition_variable finished;
  Buffer bytes;
  std::exception_ptr failure;
  bool is_done = false;
  bool is_spent = false;  // Its last byte has been read.
  unsigned readers = 0;
};

// Reads that follow each other, and the pieces ahead of them.
struct Run {
  Run() = default;
  ~Run() {
    drop_if([](const Piece&) { return true; });
  }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  template <typename Predicate>
  void drop_if(const Predicate& is_unwanted) {
    std::erase_if(pieces, [&](const std::shared_ptr<Piece>& piece) {
      if (!is_unwanted(*piece)) return false;
      if (piece->readers == 0) piece->stop.request_stop();
      return true;
    });
  }

  uint64_t held_bytes() const {
    uint64_t bytes = 0;
    for (const auto& piece : pieces) bytes += piece->range.size();
    return bytes;
  }

  uint64_t next = 0;
  uint64_t length = 0;
  Clock::time_point read_at = Clock::now();
  std::vector<std::shared_ptr<Piece>> pieces;
};

}  // namespace

// One mutex guards all runs and pieces.
struct ReadAhead::Pool {
  explicit Pool(ReadAheadOptions given)
      : options(given), buffers(given.budget_bytes / 8), workers(given.threads) {}

  // A run holds no more than it leaves free, so n of them settle at equal shares.
  bool has_room(const Run& run, uint64_t bytes) const {
    return held_bytes + run.held_bytes() + charge_for(bytes) <= options.budget_bytes;
  }

  // Files stay open long after their last read.
  void reclaim(bool is_starving) {
    const Clock::time_point stale = Clock::now() - kStaleAfter;
    std::erase_if(holders, [&](const std::weak_ptr<Run>& holder) {
      const std::shared_ptr<Run> run = holder.lock();
      if (!run) return true;
      run->drop_if([&](const Piece& piece) {
        return piece.is_spent || (is_starving && piece.is_done && run->read_at < stale);
      });
      return run->pieces.empty();
    });
  }

  // Sees to it that `range` is on its way, as far as there is room.
  void plan(const std::shared_ptr<Run>& run, const std::shared_ptr<Reader>& file, Interval range) {
    const uint64_t smallest = std::min(kSmallestPieceBytes, options.largest_piece_bytes);
    uint64_t step =
        std::clamp(std::bit_floor(range.size() / 4), smallest, options.largest_piece_bytes);
    uint64_t at = std::max(range.begin, run->pieces.empty() ? 0 : run->pieces.back()->range.end);
    while (at < std::min(range.end, file->info().size)) {
      const uint64_t size = std::min(step, file->info().size - at);
      if (!has_room(*run, size) || holders.size() > options.budget_bytes / kLeastChargeBytes) {
        reclaim(run->pieces.empty() && step / 2 < smallest);
      }
      if (has_room(*run, size)) {
        if (run->pieces.empty()) holders.emplace_back(run);
        fetch(file, run->pieces.emplace_back(
                        std::make_shared<Piece>(Interval{at, at + size}, held_bytes)));
        at += size;
      } else if (run->pieces.size() < 2 && step / 2 >= smallest) {
        step /= 2;
      } else {
        return;
      }
    }
  }

  void fetch(const std::shared_ptr<Reader>& file, const std::shared_ptr<Piece>& piece) {
    workers.post(0, [this, file, piece] {
      try {
        const Interruptible until_dropped(piece->stop.get_token());
        check_interrupt();
        piece->bytes = buffers.acquire(piece->range.size());
        file->read(piece->range.begin, {piece->bytes.get(), piece->range.size()});
      } catch (...) {
        piece->failure = std::current_exception();
      }
      const std::lock_guard lock(mutex);
      piece->is_done = true;
      piece->finished.notify_all();
    });
  }

  ReadAheadOptions options;
  std::atomic<uint64_t> held_bytes{0};
  std::mutex mutex;
  std::vector<std::weak_ptr<Run>> holders;
  BufferPool buffers;
  Workers workers;  // Last, since its tasks use the rest.
};

namespace {

class AheadReader final : public Reader {
 public:
  AheadReader(std::shared_ptr<Reader> file, std::shared_ptr<ReadAhead::Pool> pool)
      : file_(std::move(file)), pool_(std::move(pool)) {}
  ~AheadReader() override { drop_all(); }

  const ObjectInfo& info() const override { return file_->info(); }
  void check_unchanged() const override { file_->check_unchanged(); }
  bool is_remote() const override { return true; }
  void fetch(Interval range) const override { file_->fetch(range); }

  bool forget(Interval range) const override {
    drop_all();
    return file_->forget(range);
  }

  void will_need(Interval range) const override {
    const std::lock_guard lock(pool_->mutex);
    pool_->plan(run_at(range.begin), file_, range);
  }

  void read(uint64_t offset, std::span<char> out) const override {
    if (out.empty()) return;
    note_read({offset, offset + out.size()});
    while (!out.empty()) {
      const size_t count = read_some(offset, out);
      offset += count;
      out = out.subspan(count);
    }
  }

 private:
  void drop_all() const {
    const std::lock_guard lock(pool_->mutex);
    runs_.clear();
  }

  // The run that a read at `offset` continues, or a new one in place of the oldest.
  const std::shared_ptr<Run>& run_at(uint64_t offset) const {
    const auto found = std::ranges::find_if(runs_, [&](const std::shared_ptr<Run>& run) {
      return offset <= run->next + pool_->options.beyond_bytes &&
             offset + pool_->options.behind_bytes >= run->next;
    });
    if (found != runs_.end()) {
      runs_.splice(runs_.begin(), runs_, found);
    } else {
      if (runs_.size() == pool_->options.most_runs) runs_.pop_back();
      runs_.emplace_front(std::make_shared<Run>())->next = offset;
    }
    return runs_.front();
  }

  void note_read(Interval range) const {
    const std::lock_guard lock(pool_->mutex);
    const std::shared_ptr<Run>& run = run_at(range.begin);
    const bool is_sequential = run->length > 0 && range.end > run->next;
    run->length += range.end - std::min(range.end, run->next);
    run->next = std::max(run->next, range.end);
    run->read_at = Clock::now();
    run->drop_if([&](const Piece& piece) { return piece.range.end <= range.begin; });
    // A long read at the very start is as good a sign as two in a row.
    if (is_sequential || (range.begin == 0 && range.size() >= kSmallestPieceBytes / 2)) {
      const uint64_t ahead = std::min(4 * run->length, pool_->options.budget_bytes / 2);
      pool_->plan(run, file_, {range.begin, range.end + ahead});
    }
  }

  // The piece that has `range.begin`. If there is none, cuts `range` short at the next.
  std::shared_ptr<Piece> piece_for(Interval& range) const {
    for (const auto& run : runs_) {
      for (const auto& piece : run->pieces) {
        if (piece->range.contains(range.begin)) return piece;
        if (range.contains(piece->range.begin)) range.end = piece->range.begin;
      }
    }
    return nullptr;
  }

  size_t read_some(uint64_t offset, std::span<char> out) const {
    std::unique_lock lock(pool_->mutex);
    Interval gap{offset, offset + out.size()};
    const std::shared_ptr<Piece> piece = piece_for(gap);
    if (!piece) {
      lock.unlock();
      file_->read(offset, out.first(gap.size()));
      return gap.size();
    }
    await(*piece, lock);
    if (piece->failure) {
      runs_.clear();  // So that another read tries again.
      std::rethrow_exception(piece->failure);
    }
    const size_t count = std::min(out.size(), piece->range.end - offset);
    if (offset + count == piece->range.end) piece->is_spent = true;
    lock.unlock();
    std::copy_n(piece->bytes.get() + (offset - piece->range.begin), count, out.begin());
    return count;
  }

  void await(Piece& piece, std::unique_lock<std::mutex>& lock) const {
    ++piece.readers;
    try {
      wait_interruptibly(piece.finished, lock, [&] { return piece.is_done; });
    } catch (...) {
      lock.lock();
      if (--piece.readers == 0) piece.stop.request_stop();
      runs_.clear();
      throw;
    }
    --piece.readers;
  }

  std::shared_ptr<Reader> file_;
  std::shared_ptr<ReadAhead::Pool> pool_;
  mutable std::list<std::shared_ptr<Run>> runs_;  // The latest first.
};

class AheadStore final : public ForwardingStore {
 public:
  AheadStore(std::shared_ptr<Store> inner, ReadAhead read_ahead)
      : ForwardingStore(std::move(inner)), read_ahead_(std::move(read_ahead)) {}

 protected:
  std::shared_ptr<Reader> wrap(std::shared_ptr<Reader> reader) const override {
    return read_ahead_.wrap(std::move(reader));
  }

 private:
  ReadAhead read_ahead_;
};

}  // namespace

ReadAhead::ReadAhead(ReadAheadOptions options) : pool_(std::make_shared<Pool>(options)) {}

std::shared_ptr<Reader> ReadAhead::wrap(std::shared_ptr<Reader> reader) const {
  if (!reader->is_remote()) return reader;
  return std::make_shared<AheadReader>(std::move(reader), pool_);
}

uint64_t ReadAhead::held_bytes() const { return pool_->held_bytes; }

Opener with_read_ahead(Opener opener, ReadAhead read_ahead) {
  return
      [opener = std::move(opener), read_ahead = std::move(read_ahead)](const std::string& typed) {
        Place place = opener(typed);
        if (place.is_far()) place.store = std::make_shared<AheadStore>(place.store, read_ahead);
        return place;
      };
}

}  // namespace headrace
