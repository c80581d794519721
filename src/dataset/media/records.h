// The stored forms of entries. docs/formats.md has the layout. Whatever the bytes, a decoder throws
// kCorrupt, or gives values that agree with each other and lie within the limits of media/facts.h.
#pragma once

#include "dataset/media/cursor.h"
#include "dataset/media/entry.h"

namespace headrace::media_index {

// The records of so many samples share a list of holders, and are read together.
inline constexpr uint64_t kGroupSamples = 32;

class GroupEncoder {
 public:
  void add(const Entry& entry, uint64_t annex_bytes);
  // The group, after which another starts.
  std::string take();

 private:
  std::vector<Holder> holders_;
  std::string records_;
};

// Keeps a view of the group's bytes.
class GroupDecoder {
 public:
  explicit GroupDecoder(Cursor group);

  // Steps to the next record, or to the first.
  void next();
  // The record's annex, from the start of the group's first.
  Interval annex() const { return annex_; }

  // One of these may be called for a record. Both reuse the memory of their argument.
  void read(media::Sample& sample);
  void read_located(Entry& entry);

 private:
  Cursor rest_;
  Cursor record_;
  std::vector<std::pair<Container, std::string_view>> holders_;
  Interval annex_;
};

// All but the text of its problem.
void append_part(std::string& bytes, const media::Part& part);

std::string encode_annexes(const Entry& entry);
// `entry` has all else.
void decode_annexes(Cursor bytes, Entry& entry);

std::string pack_timeline(const media::Timeline& timeline);
media::Timeline unpack_timeline(Cursor bytes, const media::Facts& facts);

}  // namespace headrace::media_index
