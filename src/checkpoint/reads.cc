#include "checkpoint/reads.h"

#include "base/bulk_copy.h"

namespace headrace::checkpoint {
namespace {

// Stays in a core's cache from the read, through the checksum, to the copy.
constexpr uint64_t kLocalReadBytes = 256 * kKiB;
constexpr uint64_t kRemoteReadBytes = 8 * kMiB;
// Gaps are read to save a round trip, the shortest first, until they add this share of the bytes.
constexpr uint64_t kWasteDivisor = 32;
constexpr uint64_t kLongestGapBytes = kMiB;

void add_spans(const Transfer& transfer, std::vector<Read::Span>& spans) {
  const Interval chunk = transfer.location->range;
  const uint64_t piece = piece_bytes(chunk.size());
  Interval open;
  const auto close = [&] {
    for (uint64_t at = open.begin; at < open.end; at += kLocalReadBytes) {
      spans.push_back(
          {&transfer, {chunk.begin + at, chunk.begin + std::min(at + kLocalReadBytes, open.end)}});
    }
  };
  transfer.overlap.each_run(transfer.positions, [&](uint64_t position, uint64_t bytes) {
    const uint64_t offset = transfer.overlap.offset(Overlap::kSource, position);
    const uint64_t begin = offset & ~(piece - 1);
    if (begin > open.end) {
      close();
      open.begin = begin;
    }
    open.end = std::min((offset + bytes + piece - 1) & ~(piece - 1), chunk.size());
  });
  close();
}

// For each span, whether the gap before it is worth reading.
std::vector<bool> bridges(std::span<const Read::Span> spans, bool is_remote) {
  std::vector<std::pair<uint64_t, size_t>> gaps;
  uint64_t end = 0;
  uint64_t needed = 0;
  for (size_t i = 0; i < spans.size(); ++i) {
    if (i > 0) gaps.emplace_back(spans[i].range.begin - std::min(end, spans[i].range.begin), i);
    end = std::max(end, spans[i].range.end);
    needed += spans[i].range.size();
  }
  std::ranges::sort(gaps);
  std::vector<bool> is_bridged(spans.size());
  uint64_t allowance = is_remote ? needed / kWasteDivisor : 0;
  for (const auto& [bytes, span] : gaps) {
    if (bytes > std::min(allowance, kLongestGapBytes)) break;
    allowance -= bytes;
    is_bridged[span] = true;
  }
  return is_bridged;
}

}  // namespace

void Read::perform(char* buffer) const {
  shard->read(range.begin, {buffer, range.size()});
  for (const Span& span : spans) {
    const Transfer& transfer = *span.transfer;
    const Overlap& overlap = transfer.overlap;
    char* bytes = buffer + (span.range.begin - range.begin);
    shard->verify(*transfer.location, *transfer.name, span.range.begin, {bytes, span.range.size()});
    const uint64_t first = span.range.begin - transfer.location->range.begin;
    const Interval here = overlap.positions(Overlap::kSource, {first, first + span.range.size()});
    overlap.each_run(
        {std::max(here.begin, transfer.positions.begin),
         std::min(here.end, transfer.positions.end)},
        [&](uint64_t position, uint64_t size) {
          bulk_copy(
              transfer.into + (overlap.offset(Overlap::kTarget, position) - transfer.into_offset),
              bytes + (overlap.offset(Overlap::kSource, position) - first), size);
        });
  }
}

std::vector<Read> plan_reads(const Shard& shard, std::span<const Transfer> transfers) {
  std::vector<Read::Span> spans;
  for (const Transfer& transfer : transfers) add_spans(transfer, spans);
  std::ranges::sort(spans, {}, [](const Read::Span& span) { return span.range.begin; });
  const std::vector<bool> is_bridged = bridges(spans, shard.is_remote());
  const uint64_t most = shard.is_remote() ? kRemoteReadBytes : kLocalReadBytes;
  std::vector<Read> reads;
  for (size_t i = 0; i < spans.size(); ++i) {
    const Interval range = spans[i].range;
    if (!is_bridged[i] || range.end - reads.back().range.begin > most) {
      reads.push_back({&shard, range});
    }
    reads.back().range.end = std::max(reads.back().range.end, range.end);
    reads.back().spans.push_back(spans[i]);
  }
  return reads;
}

}  // namespace headrace::checkpoint
