// Bytes on their way into a file. They are gathered in the order of writing, whatever their
// offsets, and each object's worth is uploaded while the next is written.
#pragma once

#include "volume/enrolment.h"
#include "volume/pool.h"

namespace headrace::volume {

// Durable in the pool, and not yet part of any file.
struct Written {
  Id session = 0;
  std::vector<Object> objects;
  Extents extents;
};

// Belongs to one thread at a time. After a failure it must be dropped; garbage collection clears
// what it has uploaded.
class Draft {
 public:
  // Its objects are in the range of `near`.
  Draft(Pool& pool, Enrolment& enrolment, Id near, Bytes kind = Bytes::kNew)
      : pool_(pool), enrolment_(enrolment), near_(near), kind_(kind) {}

  void write(uint64_t offset, std::string_view bytes);

  // The next write may be long in coming.
  void pause();

  // Only their places in the file mean anything outside.
  const ExtentMap& extents() const { return extents_; }
  void read(const Extent& part, std::span<char> out) const;

  // Whether it is as much as one commit should take.
  bool is_large() const;

  // Waits for the uploads. A small remainder goes into rows, if it `may_inline`.
  Written finish(bool may_inline = true);
  // In place of that: the objects that have reached the pool, with no extents.
  Written give_up();

 private:
  struct Chunk {
    std::weak_ptr<char> bytes;
    std::shared_future<Object> uploaded;
  };

  bool overwrite(uint64_t offset, std::string_view bytes);
  void make_room(uint64_t bytes);
  void seal();

  Pool& pool_;
  Enrolment& enrolment_;
  Id near_;
  Bytes kind_;
  Id session_ = 0;
  ExtentMap extents_;  // An extent's object is the number of its chunk, from 1.
  std::vector<Chunk> sealed_;
  size_t checked_ = 0;  // Of those, how many are known to be uploaded.
  Buffer open_;
  uint64_t capacity_ = 0;
  uint64_t used_ = 0;
};

}  // namespace headrace::volume
