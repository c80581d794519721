// The least work that gives a batch: one thread widens documents from mapped memory into one reused
// buffer, with labels, positions and boundaries. The rows are packed beforehand, untimed. There are
// no checksums, no reads and no Python.
//
// Usage: bench_bare_loop PAIR SECONDS. Prints tokens per second.
#include <fcntl.h>
#include <sys/mman.h>

#include <chrono>

#include "base/vectorized.h"
#include "loader/batch.h"
#include "open/opener.h"
#include "store/local_file.h"

namespace headrace {
namespace {

constexpr size_t kRows = 8;
constexpr size_t kSeqLen = 4096;
constexpr size_t kTokens = kRows * kSeqLen;

std::vector<std::vector<Piece>> pack_an_epoch(const Dataset& dataset) {
  const SourceFacts facts{.documents = dataset.documents(), .tokens = dataset.tokens()};
  const auto treatment = std::make_shared<const Treatment>(Treatment{.seq_len = kSeqLen});
  const Layout layout(Geometry(*treatment, facts, 0, 0), treatment, nullptr);
  std::vector<std::vector<Piece>> rows;
  while (rows.size() < layout.rows()) {
    const Window window = layout.window_at(layout.locate(rows.size()));
    const PackedRows packed = window.pack(dataset);
    for (size_t row = 0; row < packed.size(); ++row)
      rows.emplace_back(packed[row].begin(), packed[row].end());
  }
  return rows;
}

void fill_row(const std::vector<Piece>& row, const uint16_t* corpus, int64_t* batch, size_t at,
              std::vector<size_t>& boundaries) {
  const size_t end = at + kSeqLen;
  for (const Piece& piece : row) {
    vectorized([from = corpus + piece.position, to = batch + at, length = size_t{piece.length}] {
      int64_t* __restrict out = to;
      for (size_t i = 0; i < length; ++i) {
        out[i] = out[kTokens + i] = from[i];
        out[(2 * kTokens) + i] = static_cast<int64_t>(i);
      }
    });
    batch[kTokens + at] = kIgnoredLabel;
    boundaries.push_back(at += piece.length);
  }
  for (int64_t position = 0; at < end; ++at) {
    batch[at] = 0;
    batch[kTokens + at] = kIgnoredLabel;
    batch[(2 * kTokens) + at] = position++;
  }
}

double measure(const std::string& prefix, double seconds) {
  const Dataset dataset(make_opener()(prefix));
  const std::vector<std::vector<Piece>> rows = pack_an_epoch(dataset);
  const Descriptor file(prefix + ".bin", O_RDONLY, "open");
  const void* mapped =
      ::mmap(nullptr, dataset.tokens() * 2, PROT_READ, MAP_SHARED | MAP_POPULATE, file.get(), 0);
  if (mapped == MAP_FAILED) throw system_error(errno, "map", prefix);

  const Buffer buffer = BufferPool(0).acquire(3 * kTokens * sizeof(int64_t));
  auto* batch = reinterpret_cast<int64_t*>(buffer.get());
  std::vector<size_t> boundaries;
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double> elapsed{};
  size_t next = 0;
  for (; elapsed.count() < seconds; elapsed = std::chrono::steady_clock::now() - start) {
    boundaries.assign(1, 0);
    for (size_t row = 0; row < kRows; ++row) {
      fill_row(rows[next++ % rows.size()], static_cast<const uint16_t*>(mapped), batch,
               row * kSeqLen, boundaries);
    }
    asm volatile("" : : "r"(batch), "r"(boundaries.data()) : "memory");  // The batch is "used".
  }
  return static_cast<double>(next * kSeqLen) / elapsed.count();
}

}  // namespace
}  // namespace headrace

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  fmt::print("{}\n", headrace::measure(argv[1], std::stod(argv[2])));
} catch (const std::exception& error) {
  static_cast<void>(std::fputs(error.what(), stderr));
  return 1;
}
