// The bytes of a dump, which docs/formats.md describes. They do not depend on the database's kind.
#pragma once

#include "volume/catalog.h"

namespace headrace::volume {

struct DumpTable {
  std::string_view name;
  std::string_view columns;
  // For each column: 'i' an integer, 'b' bytes, 'n' bytes that are NULL when empty.
  std::string_view types;
  size_t key_columns = 1;  // The first ones.
  bool is_by_id = true;    // Whether the first column is an id of the range.
};

// A table's number in a dump is its place here, so new ones go to the end.
std::span<const DumpTable> dump_tables();

struct DumpHeader {
  Description volume;
  int64_t dumped_ms = 0;
  uint64_t live_sessions = 0;
};

struct DumpPage {
  size_t table = 0;
  size_t range = 0;
  db::Rows rows;
};

// Each call returns the next bytes of the dump.
class DumpEncoder {
 public:
  std::string begin(const DumpHeader& header);
  std::string page(const DumpPage& page);
  std::string end();

  // The two steps of those, for tests that need a sound envelope round unsound content.
  static std::string preamble();
  std::string frame(std::string_view content);

 private:
  uint32_t sum_ = 0;
  uint64_t rows_ = 0;
};

// Fills its argument, or as much as is left. Returns how much that was.
using ByteSource = std::function<size_t(std::span<char>)>;

// Throws kCorrupt for a dump that is damaged or cut short, and kUnsupported for a later version.
class DumpDecoder {
 public:
  DumpDecoder(ByteSource source, std::string name);

  const DumpHeader& header() const { return header_; }
  // None once the end has been verified.
  std::optional<DumpPage> next();

 private:
  class Cells;

  std::string take(size_t bytes);
  std::string next_frame();
  DumpPage decode_page(Cells& cells) const;
  Error damaged(std::string_view how) const;

  ByteSource source_;
  std::string name_;
  DumpHeader header_;
  uint64_t offset_ = 0;
  uint64_t frame_offset_ = 0;
  uint32_t sum_ = 0;
  uint64_t rows_ = 0;
};

}  // namespace headrace::volume
