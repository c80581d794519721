#include "media/image/resample.h"

#include <algorithm>

#include "base/interrupt.h"

namespace headrace::media::image {
namespace {

constexpr uint32_t kRowsBetweenChecks = 64;
// libjpeg-turbo writes an aligned row past the caches, and it would have to be read back.
constexpr size_t kMisalignment = 8;

// The view's axes as the picture is stored, and whether the result runs against each.
struct StoredView {
  Axis vertical;
  Axis horizontal;
  bool reverses_rows = false;
  bool reverses_columns = false;
};

Axis mirrored(const Axis& axis) {
  return {axis.source,
          {axis.source - axis.region.end, axis.source - axis.region.begin},
          axis.scaled,
          {axis.scaled - axis.window.end, axis.scaled - axis.window.begin}};
}

StoredView as_stored(const View& view, const Orientation& orientation) {
  const Box& region = view.region;
  const Box& window = view.window;
  Axis down{view.source.height,
            {region.top, region.top + region.size.height},
            view.scaled.height,
            {window.top, window.top + window.size.height}};
  Axis across{view.source.width,
              {region.left, region.left + region.size.width},
              view.scaled.width,
              {window.left, window.left + window.size.width}};
  if (orientation.mirrors_rows) down = mirrored(down);
  if (orientation.mirrors_columns) across = mirrored(across);
  const bool is_flipped = orientation.mirrors_columns != view.is_flipped;
  if (orientation.is_transposed) return {across, down, is_flipped, orientation.mirrors_rows};
  return {down, across, orientation.mirrors_rows, is_flipped};
}

// Means alias fine detail, so a shrinking of 2.25 or more is left to the filter. That keeps even a
// picture of grass within 45 dB of the whole one filtered; with none left it would be 33 dB.
uint32_t reduction_for(const StoredView& view, uint32_t most) {
  const auto allows = [](const Axis& axis, uint64_t reduction) {
    return 4 * axis.region.size() >= 9 * reduction * axis.scaled;
  };
  uint32_t reduction = most;
  while (reduction > 1 && !(allows(view.vertical, reduction) && allows(view.horizontal, reduction)))
    reduction /= 2;
  return reduction;
}

size_t rows_to_hold(const Taps& taps) {
  uint32_t read = 0;
  uint32_t most = 0;
  for (const Taps::Run& run : taps.runs) {
    read = std::max(read, run.first + run.count);
    most = std::max(most, read - run.first);
  }
  return most;
}

bool only_copies(const Taps& taps) {
  uint32_t next = 0;
  return std::ranges::all_of(
      taps.runs, [&](const Taps::Run& run) { return run.count == 1 && run.first == next++; });
}

size_t with_slack(size_t bytes) { return (divide_up(bytes, kRowSlackBytes) + 1) * kRowSlackBytes; }

void write_column(const uint8_t* line, size_t pixels, size_t stride, char* out) {
  for (size_t pixel = 0; pixel < pixels; ++pixel)
    std::memcpy(out + (pixel * stride), line + (pixel * kPixelBytes), kPixelBytes);
}

}  // namespace

// Rows are blended before columns: that loop is the cheaper, and leaves the other few rows.
void resample(Picture& picture, const View& view, std::span<char> out, Instructions instructions) {
  const Orientation orientation = picture.orientation();
  const StoredView stored = as_stored(view, orientation);
  const uint32_t reduction = reduction_for(stored, picture.most_reduction());
  const Taps down = make_taps(stored.vertical, view.filter, reduction);
  Taps across = make_taps(stored.horizontal, view.filter, reduction);
  if (stored.reverses_columns) std::ranges::reverse(across.runs);
  const bool keeps_columns = only_copies(across);
  const ColumnBlender columns(across, instructions);

  const RowShape shape = picture.start(
      {static_cast<uint32_t>(down.span.begin),
       static_cast<uint32_t>(across.span.begin),
       {static_cast<uint32_t>(down.span.size()), static_cast<uint32_t>(across.span.size())}},
      reduction);
  const size_t held = rows_to_hold(down);
  const size_t stride = with_slack(kMisalignment + shape.bytes);
  const size_t line_bytes = across.runs.size() * kPixelBytes;
  const size_t blended_bytes = with_slack(columns.bytes_read());
  const Scratch scratch = take_scratch((held * stride) + blended_bytes + with_slack(line_bytes));
  uint8_t* ring = scratch.get() + kMisalignment;
  uint8_t* blended = scratch.get() + (held * stride);
  uint8_t* resized = blended + blended_bytes;

  const size_t lines = down.runs.size();
  std::vector<const uint8_t*> rows;
  uint32_t read = 0;
  for (size_t number = 0; number < lines; ++number) {
    if (number % kRowsBetweenChecks == 0) check_interrupt();
    const Taps::Run& run = down.runs[number];
    for (; read < run.first + run.count; ++read) picture.read_row(ring + (read % held * stride));
    rows.clear();
    for (uint32_t row = run.first; row < run.first + run.count; ++row)
      rows.push_back(ring + (row % held * stride) + shape.offset);

    const uint8_t* line = rows.front();
    if (rows.size() > 1) {
      blend_rows(rows, &down.weights[run.offset], across.span.size() * kPixelBytes, blended,
                 instructions);
      line = blended;
    }
    if (!keeps_columns) {
      columns.blend(line, resized);
      line = resized;
    }
    const size_t place = stored.reverses_rows ? lines - 1 - number : number;
    if (orientation.is_transposed) {
      write_column(line, across.runs.size(), lines * kPixelBytes, &out[place * kPixelBytes]);
    } else {
      std::memcpy(&out[place * line_bytes], line, line_bytes);
    }
  }
}

}  // namespace headrace::media::image
