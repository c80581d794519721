// Thrift's compact protocol, in which Parquet describes its files and pages.
#pragma once

#include <functional>

#include "dataset/media/cursor.h"

namespace headrace::parquet {

// A value that has not been read yet. Reading it as another type than its own throws.
class Thrift {
 public:
  // A struct, from the cursor, which it moves.
  explicit Thrift(Cursor& in);

  int64_t integer();
  uint64_t natural(uint64_t most = kNever);
  bool boolean();
  std::string_view binary();
  // What `visit` does not read is passed over.
  void fields(const std::function<void(int64_t id, Thrift& value)>& visit);
  void elements(const std::function<void(Thrift& value)>& visit);

 private:
  Thrift(Cursor& in, uint8_t type, int depth);

  void start(bool is_right_type);
  void skip();
  void element(uint8_t type, const std::function<void(Thrift&)>& visit);

  Cursor& in_;
  uint8_t type_;
  int depth_ = 0;
  bool is_read_ = false;
};

}  // namespace headrace::parquet
