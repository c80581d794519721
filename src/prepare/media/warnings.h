// What indexing passes over or finds odd: a count of each sort, and its first few cases.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/integers.h"

namespace headrace::media_index {

class Warnings {
 public:
  // `sort` completes "3 NOUNs ...". Both views must last.
  void add(std::string_view noun, std::string_view sort, std::string example);

  // A line for each sort.
  void append_to(std::vector<std::string>& lines) const;

 private:
  struct Cases {
    uint64_t count = 0;
    std::vector<std::string> first;
  };

  std::map<std::pair<std::string_view, std::string_view>, Cases> sorts_;
};

}  // namespace headrace::media_index
