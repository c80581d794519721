// Sees that a page is fetched once, however many threads and processes want it.
#pragma once

#include <list>

#include "cache/page.h"
#include "cache/shared_file.h"

namespace headrace {

// Thread-safe.
class Claims {
 public:
  // The right to fetch some pages. A thread holds one at a time, so waiting cannot deadlock.
  class Claim {
   public:
    // Waits until nobody holds any of them. Other processes take part through `file`, if there is
    // one, but are not waited for long: one may have been stopped.
    Claim(Claims& claims, const SharedFile* file, ObjectId object, Interval pages);
    ~Claim() { release(); }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

   private:
    void lock(const SharedFile& file);
    void release() noexcept;

    Claims& claims_;
    std::list<Interval>::iterator range_;
    const SharedFile* locked_ = nullptr;
  };

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::list<Interval> held_;  // Pages, counted from a number that is random for each object.
};

}  // namespace headrace
