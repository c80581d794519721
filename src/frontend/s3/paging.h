// What the listings of objects, of versions and of uploads share.
#pragma once

#include "frontend/s3/call.h"

namespace headrace::s3_gateway {

struct Paging {
  std::string prefix;
  std::string delimiter;
  size_t most = 0;
  bool encodes = false;

  // Checks the grant on the prefix's directory. `limit` is the name of a parameter.
  static Paging of(const Call& call, std::string_view limit);

  // The common prefix that stands for a key, or nothing.
  std::string_view group_of(std::string_view key) const;
  // As it goes into the answer.
  std::string shown(std::string_view text) const {
    return encodes ? percent_encode(text, "/") : std::string(text);
  }
  // Adds the delimiter and the encoding.
  void describe(Document& document) const;
};

// Up to 1,000, which is also the default.
size_t page_size(std::optional<uint64_t> asked);

}  // namespace headrace::s3_gateway
