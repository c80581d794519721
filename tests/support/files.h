// Scratch folders, and small datasets in them.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "prepare/prepare.h"

namespace headrace {

// A folder that is removed at the end of the test.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  Place operator/(std::string_view name) const { return folder_ / name; }
  const Place& place() const { return folder_; }

 private:
  Place folder_;
};

// By name.
std::map<std::string, std::string> contents_of(const Place& folder);

// Changes a file in place, as a bad disk would.
void flip_bit(const Place& file, uint64_t byte);

std::string random_bytes(size_t size, uint64_t seed);

// Seeded texts of 1 to `longest` letters, and the same as JSONL.
std::vector<std::string> random_texts(size_t count, size_t longest, uint64_t seed);
std::string as_jsonl(const std::vector<std::string>& texts);

Manifest prepare_quietly(const PrepareOptions& options, const Opener& opener,
                         const Plugins& plugins = {});

// With the bytes tokenizer, in shards of about 4 KiB.
void prepare_texts(const std::vector<std::string>& texts, const Place& output);

// Whether `action` throws an Error with this code and these words.
testing::AssertionResult fails(const std::function<void()>& action, Code code,
                               std::string_view words = "");

}  // namespace headrace
