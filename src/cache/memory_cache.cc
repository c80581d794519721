#include "cache/memory_cache.h"

namespace headrace {

const std::string* MemoryCache::use(const Key& key) {
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  pages_.splice(pages_.begin(), pages_, found->second);
  return &found->second->second;
}

bool MemoryCache::read_all(ObjectId object, uint64_t offset, std::span<char> out) {
  const std::lock_guard lock(mutex_);
  while (!out.empty()) {
    const std::string* page = use({object, offset / kPageBytes});
    if (page == nullptr) return false;
    const size_t copied = page->copy(out.data(), out.size(), offset % kPageBytes);
    offset += copied;
    out = out.subspan(copied);
  }
  return true;
}

void MemoryCache::read(ObjectId object, uint64_t first_page, std::span<char> bytes,
                       std::vector<bool>& present) {
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < present.size(); ++i) {
    if (const std::string* page = present[i] ? nullptr : use({object, first_page + i})) {
      page->copy(&bytes[i * kPageBytes], page->size());
      present[i] = true;
    }
  }
}

void MemoryCache::write(ObjectId object, uint64_t first_page, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i * kPageBytes < bytes.size() && most_pages_ > 0; ++i) {
    const Key key{object, first_page + i};
    if (use(key) != nullptr) continue;
    if (pages_.size() < most_pages_) {
      pages_.emplace_front();
    } else {
      index_.erase(pages_.back().first);
      pages_.splice(pages_.begin(), pages_, std::prev(pages_.end()));
    }
    pages_.front().first = key;
    pages_.front().second.assign(bytes.substr(i * kPageBytes, kPageBytes));
    index_[key] = pages_.begin();
  }
}

void MemoryCache::forget(ObjectId object, Interval pages) {
  const std::lock_guard lock(mutex_);
  for (uint64_t page = pages.begin; page < pages.end; ++page) {
    if (const auto entry = index_.extract({object, page})) pages_.erase(entry.mapped());
  }
}

}  // namespace headrace
