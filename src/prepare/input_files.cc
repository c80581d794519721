#include "prepare/input_files.h"

#include <algorithm>

namespace headrace {
namespace {

constexpr size_t kMostWaiting = 64;
constexpr uint64_t kMostWaitingBytes = 32 * kMiB;
constexpr uint64_t kHeadBytes = 4 * kMiB;

uint64_t head_bytes(const Reader& file) { return std::min(file.info().size, kHeadBytes); }

}  // namespace

void InputFiles::open_one() {
  const Input& input = inputs_[opened_++];
  const auto file = read_ahead_.wrap(input.place.store->open_version(
      {.key = input.place.key, .size = input.bytes, .version = input.version}));
  if (file->is_remote()) file->will_need({0, head_bytes(*file)});
  waiting_bytes_ += head_bytes(*file);
  waiting_.push_back(file);
}

std::shared_ptr<Reader> InputFiles::next() {
  if (waiting_.empty()) open_one();
  while (opened_ < inputs_.size() && inputs_[opened_].place.is_remote() &&
         waiting_.size() < kMostWaiting && waiting_bytes_ < kMostWaitingBytes) {
    open_one();
  }
  std::shared_ptr<Reader> file = std::move(waiting_.front());
  waiting_.pop_front();
  waiting_bytes_ -= head_bytes(*file);
  return file;
}

}  // namespace headrace
