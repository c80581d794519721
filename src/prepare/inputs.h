// The files that `prepare` reads, in the order that numbers the documents.
#pragma once

#include <optional>
#include <vector>

#include "dataset/origins.h"

namespace headrace {

struct Input {
  Place place;
  uint64_t bytes = 0;
  std::string version;
  InputFormat format = InputFormat::kText;
  bool guessed = false;  // The format comes from the name alone.
  std::string digest;    // That it must have, or empty.
};

// In the order given. A file named twice is taken once, and nothing inside `output` is taken.
std::vector<Input> find_inputs(const std::vector<Place>& patterns, const Place& output,
                               std::optional<InputFormat> format);

// ".jsonl" for "a.JSONL.gz".
std::string extension_of(std::string_view name);

}  // namespace headrace
