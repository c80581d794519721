// Reads one column chunk's values, a row at a time.
#pragma once

#include "dataset/media/cursor.h"
#include "prepare/media/parquet/columns.h"
#include "prepare/media/parquet/pages.h"

namespace headrace::parquet {

// Parquet's mixture of runs and packed bits.
class Runs {
 public:
  Runs(Cursor in, unsigned bits) : in_(in), bits_(bits) {}

  uint32_t next();

 private:
  Cursor in_;
  unsigned bits_;
  uint64_t left_ = 0;
  bool is_packed_ = false;
  uint64_t held_ = 0;  // A run's value, or the bits that have been taken and not given.
  unsigned held_bits_ = 0;
};

// All of it throws kInvalid for a damaged file.
class ValueReader {
 public:
  // A value's place in its row's list, its bytes as they are stored, and the page that has them.
  // Only the page of a kBytes value can locate it. A boolean is one byte.
  using Visit = std::function<void(size_t element, std::string_view bytes, const Page& page)>;

  // It keeps the file's reference.
  ValueReader(const Reader& file, const ColumnChunk& chunk, const Leaf& leaf, std::string origin);
  ValueReader(const ValueReader&) = delete;
  ValueReader& operator=(const ValueReader&) = delete;

  // Visits the values that are not null. Gives the size of the list, or 1 if it has no elements.
  size_t read_row(const Visit& visit);
  // Throws unless all the values have been read.
  void expect_end() const;

 private:
  Cursor over(std::string_view bytes) const { return {bytes, origin_, Code::kInvalid}; }
  void open_page();
  void read_dictionary(std::unique_ptr<const Page> page);
  Runs open_levels(Cursor& from, unsigned most, uint64_t bytes, uint64_t encoding) const;
  void open_values();
  std::string_view take_plain(Cursor& from);
  void read_value(size_t element, const Visit& visit);
  // Of the next value: whether it goes on with a list.
  bool continues();

  std::string origin_;
  Leaf leaf_;
  PageReader pages_;
  uint64_t chunk_left_;
  std::unique_ptr<const Page> dictionary_page_;
  std::vector<std::string_view> dictionary_;

  std::unique_ptr<const Page> page_;
  uint64_t page_left_ = 0;
  Cursor values_;
  Runs repetitions_;
  Runs definitions_;
  std::optional<Runs> indexes_;  // Or booleans in runs.
  unsigned booleans_ = 1;        // Plain ones that have been taken and not given, under a 1.
  std::optional<bool> continues_;
};

}  // namespace headrace::parquet
