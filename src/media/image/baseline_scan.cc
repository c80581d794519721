#include "media/image/baseline_scan.h"

#include <map>

namespace headrace::media::image {
namespace {

// Where each coefficient lies in its block: along the diagonals, up and down by turns.
constexpr std::array<uint8_t, DCTSIZE2> kZigzag = [] {
  std::array<uint8_t, DCTSIZE2> places{};
  size_t next = 0;
  for (int diagonal = 0; diagonal < (2 * DCTSIZE) - 1; ++diagonal) {
    for (int along = 0; along <= diagonal; ++along) {
      const int row = diagonal % 2 == 1 ? along : diagonal - along;
      const int column = diagonal - row;
      if (row < DCTSIZE && column < DCTSIZE)
        places[next++] = static_cast<uint8_t>((row * DCTSIZE) + column);
    }
  }
  return places;
}();

// A look-up comes before the fill, so that neither waits for the other. 25 bits are always left.
[[gnu::always_inline]] inline uint32_t take_value(BitCursor& cursor, Step step) {
  cursor.fill();
  const uint32_t mask = step >> 16U;
  const auto value = static_cast<uint32_t>(cursor.bits() >> (-step & 63U)) & mask;
  cursor.take(bits_of(step));
  // The lower half of the range is negative. A branch on that could not be predicted.
  return value - (mask & static_cast<uint32_t>(static_cast<int32_t>((2 * value) - mask) >> 31));
}

[[gnu::always_inline]] inline void read_ac(BitCursor& cursor, const HuffmanTable& table,
                                           JCOEF* block) {
  for (uint32_t at = 0; at < kLastCoefficient;) {
    const Step step = table.step(cursor.bits());
    const uint32_t value = take_value(cursor, step);
    at += coefficients_of(step);
    if (at > kLastCoefficient) return;
    block[kZigzag[at]] = static_cast<JCOEF>(value);
  }
}

[[gnu::always_inline]] inline void skip_ac(BitCursor& cursor, const HuffmanTable& table) {
  for (uint32_t at = 0; at < kLastCoefficient;) {
    Step step = table.leap(cursor.bits());
    // A full block has no end mark, so a leap might run on into the next.
    if ((at + coefficients_of(step)) % kEndOfBlock >= kLastCoefficient) [[unlikely]]
      step = table.step(cursor.bits());
    cursor.fill();
    cursor.take(bits_of(step));
    at += coefficients_of(step);
  }
}

}  // namespace

bool BaselineScan::fits(jpeg_decompress_struct& info) {
  return info.arith_code == FALSE && jpeg_has_multiple_scans(&info) == FALSE &&
         info.data_precision == 8 && info.Se == DCTSIZE2 - 1;
}

BaselineScan::BaselineScan(const jpeg_decompress_struct& info, std::string_view bytes,
                           Interval columns)
    : bits_(bytes), units_in_row_(info.MCUs_per_row), restart_interval_(info.restart_interval) {
  const uint64_t unit_width =
      (info.num_components == 1 ? 1 : info.max_h_samp_factor) * DCTSIZE / info.scale_denom;
  wanted_ = {columns.begin / unit_width, divide_up(columns.end, unit_width)};

  std::map<const JHUFF_TBL*, const HuffmanTable*> made;
  const auto table_for = [&](const JHUFF_TBL* codes, bool is_dc) {
    const HuffmanTable*& table = made[codes];
    if (table == nullptr) table = &tables_.emplace_back(*codes, is_dc);
    return table;
  };
  for (int block = 0; block < info.blocks_in_MCU; ++block) {
    const auto channel = static_cast<size_t>(info.MCU_membership[block]);
    const jpeg_component_info& component = *info.cur_comp_info[channel];
    blocks_.push_back({table_for(info.dc_huff_tbl_ptrs[component.dc_tbl_no], true),
                       table_for(info.ac_huff_tbl_ptrs[component.ac_tbl_no], false), channel});
  }
}

void BaselineScan::decode_unit(JBLOCKROW* blocks) {
  if (restart_interval_ != 0 && since_restart_++ == restart_interval_) {
    bits_.restart(restarts_++ % 8);
    since_restart_ = 1;
    last_dc_ = {};
  }
  const bool is_wanted = blocks != nullptr && wanted_.contains(column_);
  if (++column_ == units_in_row_) column_ = 0;

  BitCursor cursor = bits_.begin_unit();
  for (const Block& block : blocks_) {
    const uint32_t dc = last_dc_[block.channel] +=
        take_value(cursor, block.dc->step(cursor.bits()));
    if (is_wanted) {
      JCOEF* coefficients = **blocks++;
      coefficients[0] = static_cast<JCOEF>(dc);
      read_ac(cursor, *block.ac, coefficients);
    } else {
      skip_ac(cursor, *block.ac);
    }
  }
  bits_.end_unit(cursor);
}

}  // namespace headrace::media::image
