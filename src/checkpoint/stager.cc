#include "checkpoint/stager.h"

#include "base/background.h"
#include "checkpoint/gpu/gpu_buffer.h"
#include "checkpoint/names.h"
#include "checkpoint/receipt.h"
#include "checkpoint/sums.h"
#include "store/direct_file.h"

namespace headrace::checkpoint {
namespace {

constexpr unsigned kLocalWriters = 6;
constexpr unsigned kRemoteWriters = 16;
// A source gets this much at once. The first wave is one segment and each is twice the last, so
// that the store starts at once.
constexpr uint64_t kWaveBytes = 256 * kMiB;

// Lists what `memory` has of the tensors, if it stands for that range of the file.
void add_fills(const ShardPlan& plan, Interval range, std::span<char> memory,
               std::vector<Fill>& fills) {
  auto tensor = std::ranges::upper_bound(plan.tensors, range.begin, {},
                                         [](const Stored& t) { return t.begin + t.bytes(); });
  for (; tensor != plan.tensors.end() && tensor->begin < range.end; ++tensor) {
    const uint64_t begin = std::max(range.begin, tensor->begin);
    const uint64_t end = std::min(range.end, tensor->begin + tensor->bytes());
    if (begin == end) continue;
    fills.push_back({plan.pieces[tensor - plan.tensors.begin()], begin - tensor->begin,
                     memory.subspan(begin - range.begin, end - begin), memory});
  }
}

// Where the large tensors of the GPU that follow each other from `begin` on end, or `most`.
uint64_t end_of_large(const ShardPlan& plan, const GpuSource& gpu, uint64_t begin, uint64_t most) {
  uint64_t end = begin;
  auto tensor = std::ranges::upper_bound(plan.tensors, begin, {},
                                         [](const Stored& t) { return t.begin + t.bytes(); });
  for (; tensor != plan.tensors.end() && tensor->begin <= end && end < most; ++tensor) {
    const bool is_held = gpu.holds.at(plan.pieces[tensor - plan.tensors.begin()]);
    if (!is_held || tensor->bytes() < GpuBuffer::kLeastBytes) break;
    end = tensor->begin + tensor->bytes();
  }
  return std::min(end, most);
}

}  // namespace

bool Writing::has_succeeded() const {
  const std::lock_guard lock(mutex_);
  return is_done_ && !failure_;
}

void Writing::wait() {
  std::unique_lock lock(mutex_);
  wait_interruptibly(changed_, lock, [this] { return is_done_; });
  if (failure_) std::rethrow_exception(failure_);
}

void Writing::fail(std::exception_ptr failure) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = std::move(failure);
  has_failed_ = true;
}

void Writing::begin() {
  try {
    job_.first();
  } catch (...) {
    first_failure_ = std::current_exception();
    throw;
  }
}

void Writing::attempt(const std::function<void()>& task) {
  if (has_failed_) return;
  try {
    {
      const std::lock_guard lock(first_mutex_);
      if (first_failure_) std::rethrow_exception(first_failure_);
      if (!std::exchange(has_begun_, true) && job_.first) begin();
    }
    task();
  } catch (...) {
    fail(std::current_exception());
  }
}

void Writing::end_task() {
  if (--tasks_ > 0) return;
  if (job_.last) attempt(job_.last);
  const std::lock_guard lock(mutex_);
  is_done_ = true;
  changed_.notify_all();
}

class Stager::File {
 public:
  File(const Writing::Job& job, const ShardPlan& plan, uint64_t part_bytes)
      : place_(job.folder / plan.name),
        parts_{plan.bytes(), part_bytes},
        unwritten_(parts_.count()),
        unsummed_(parts_.count()) {
    if (job.id.empty()) return;
    summer_.emplace(plan.header, plan.tensors);
    salt_ = salt_of(job.id, plan.name);
  }

  const Parts& parts() const { return parts_; }

  void write(size_t part, Buffer memory) {
    writer().write(part, bytes_of(part, memory));
    memory.reset();
    if (--unwritten_ == 0) writer().commit();
  }

  void sum(size_t part, Buffer memory) {
    if (!summer_) return;
    summer_->add(part * parts_.part_bytes, bytes_of(part, memory));
    memory.reset();
    if (--unsummed_ == 0) place_.with_suffix(kSumsSuffix).write(summer_->encode(salt_));
  }

  // Writes and sums at most so many parts on this thread, and returns how many. The last is never
  // among them: its end is not aligned, and it sets off the commit.
  size_t write_from(const GpuSource& gpu, Writing& writing, const ShardPlan& plan, size_t first,
                    size_t most) {
    GpuBuffer& buffer = gpu.buffer;
    const uint64_t size = parts_.part_bytes;
    const uint64_t begin = first * size;
    most = std::min({most, parts_.count() - 1 - first, buffer.memory().size() / size});
    const size_t count = (end_of_large(plan, gpu, begin, begin + (most * size)) - begin) / size;
    const DirectFile* file = nullptr;
    if (count > 0) writing.attempt([&] { file = dynamic_cast<const DirectFile*>(&writer()); });
    const bool is_written = file != nullptr && buffer.attempt([&] {
      if (file->direct_descriptor() < 0)
        throw Error(Code::kUnsupported, "{}: its file system has no direct writes", place_.key);
      const Interval range{begin, begin + (count * size)};
      std::vector<Fill> fills;
      add_fills(plan, range, buffer.memory(), fills);
      gpu.gather(fills);
      buffer.write(file->direct_descriptor(), place_.key, range);
      if (!summer_) return;
      summer_->add(range, [&](Interval pieces, uint64_t piece) {
        return buffer.crcs({pieces.begin - begin, pieces.end - begin}, piece);
      });
    });
    if (!is_written) return 0;
    unwritten_ -= count;
    unsummed_ -= count;
    return count;
  }

 private:
  std::string_view bytes_of(size_t part, const Buffer& memory) const {
    return {memory.get(),
            std::min(parts_.part_bytes, parts_.object_bytes - (part * parts_.part_bytes))};
  }

  PartWriter& writer() {
    const std::lock_guard lock(mutex_);
    if (failure_) std::rethrow_exception(failure_);
    try {
      if (!writer_) writer_ = place_.store->create_in_parts(place_.key, parts_);
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
    return *writer_;
  }

  Place place_;
  Parts parts_;
  std::optional<Summer> summer_;
  uint32_t salt_ = 0;
  std::atomic<size_t> unwritten_;
  std::atomic<size_t> unsummed_;
  std::mutex mutex_;
  std::exception_ptr failure_;
  std::unique_ptr<PartWriter> writer_;
};

struct Stager::Segment {
  // Copies what it has of the header, and lists what it has of the tensors.
  void lay_out(const ShardPlan& plan, std::vector<Fill>& fills) const {
    const std::span<char> all(memory.get(), file->parts().part_bytes);
    const Interval range{part * all.size(), (part + 1) * all.size()};
    if (range.begin < plan.header.size()) plan.header.copy(all.data(), all.size(), range.begin);
    add_fills(plan, range, all, fills);
  }

  std::shared_ptr<File> file;
  size_t part = 0;
  Buffer memory;
};

Stager::Stager(uint64_t memory_bytes, bool is_remote)
    : memory_(memory_bytes), writers_(is_remote ? kRemoteWriters : kLocalWriters) {}

void Stager::post(Workers& workers, const std::shared_ptr<Writing>& writing,
                  std::function<void()> task) {
  ++writing->tasks_;
  // A thread that only hands a disk its next write must not wait for the copy's time slice.
  const bool is_busy = &workers == &summers_ || writing->job().folder.is_remote();
  workers.post(0, [writing, is_busy, task = std::move(task)]() mutable {
    if (is_busy) run_in_background();
    const Interruptible until_failed([&, outer = current_interrupt()] {
      if (writing->has_failed_) throw Error(Code::kCancelled, "another write has failed");
      if (outer != nullptr) (*outer)();
    });
    // What the task holds goes first, so that a failed writing is done only once it has cleaned up.
    writing->attempt(task);
    task = nullptr;
    writing->end_task();
  });
}

size_t Stager::segments_for(std::span<const ShardPlan> shards) const {
  size_t segments = 0;
  for (const ShardPlan& plan : shards) segments += divide_up(plan.bytes(), memory_.segment_bytes());
  return segments;
}

void Stager::stage_files(const std::shared_ptr<Writing>& writing, const Source& source,
                         const GpuSource* gpu) {
  // With half of the memory in a wave, the other half can be on its way to the store.
  const size_t most = std::min(memory_.most_segments() / 2, kWaveBytes / memory_.segment_bytes());
  const size_t segments = segments_for(writing->job().shards);
  const bool is_streaming = segments > memory_.most_segments();
  const bool can_bypass = is_streaming && gpu != nullptr && !writing->job().folder.is_remote();
  size_t excess = can_bypass ? segments - memory_.most_segments() : 0;
  size_t wave_size = 1;
  std::vector<Segment> wave;
  std::vector<Fill> fills;
  // Summing would take cores and bandwidth from the copy that the trainer is waiting for.
  std::vector<Segment> unsummed;
  const auto sum = [&] {
    for (Segment& filled : std::exchange(unsummed, {})) {
      post(summers_, writing, [segment = std::move(filled)]() mutable {
        segment.file->sum(segment.part, std::move(segment.memory));
      });
    }
  };
  const auto flush = [&] {
    source(fills);
    fills.clear();
    for (Segment& filled : std::exchange(wave, {})) {
      unsummed.push_back(filled);
      post(writers_, writing, [segment = std::move(filled)]() mutable {
        segment.file->write(segment.part, std::move(segment.memory));
      });
    }
    wave_size = std::min(2 * wave_size, most);
    if (is_streaming) sum();
  };
  for (const ShardPlan& plan : writing->job().shards) {
    const auto file = std::make_shared<File>(writing->job(), plan, memory_.segment_bytes());
    for (size_t part = 0; part < file->parts().count(); ++part) {
      while (excess > 0) {
        const size_t written = file->write_from(*gpu, *writing, plan, part, excess);
        if (written == 0) break;
        part += written;
        excess -= written;
      }
      if (writing->has_failed_) return;
      wave.push_back({file, part, memory_.acquire()});
      wave.back().lay_out(plan, fills);
      if (wave.size() == wave_size) flush();
    }
  }
  flush();
  if (writing->job().beside) post(summers_, writing, [&job = writing->job()] { job.beside(job); });
  sum();
}

void Stager::stage(const std::shared_ptr<Writing>& writing, const Source& source,
                   const GpuSource* gpu) {
  std::exception_ptr thrown;
  try {
    stage_files(writing, source, gpu);
  } catch (...) {
    thrown = std::current_exception();
    writing->fail(std::make_exception_ptr(as_error(thrown)));
  }
  // Whichever task ends last runs the job's `last`, which this thread must not wait for.
  summers_.post(0, [writing] { writing->end_task(); });
  if (thrown) std::rethrow_exception(thrown);
}

}  // namespace headrace::checkpoint
