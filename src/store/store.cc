#include "store/store.h"

#include <algorithm>

#include "base/error.h"

namespace headrace {
namespace {

constexpr int kDeepestFolder = 128;

// NOLINTNEXTLINE(misc-no-recursion): bounded by kDeepestFolder.
void walk_folder(const Store& store, const std::string& folder, const Store::Visit& visit,
                 int depth) {
  if (depth > kDeepestFolder) {
    throw Error(Code::kInvalid, "{}: is more than {} folders deep", folder, kDeepestFolder);
  }
  for (const ObjectInfo& entry : store.list(folder)) {
    visit(entry);
    if (entry.is_folder) walk_folder(store, entry.key, visit, depth + 1);
  }
}

class PartsInTurn final : public PartWriter {
 public:
  explicit PartsInTurn(std::unique_ptr<Writer> writer) : writer_(std::move(writer)) {}

  void write(size_t part, std::string_view bytes) override {
    std::unique_lock lock(mutex_);
    wait_interruptibly(changed_, lock, [&] { return failure_ || next_ == part; });
    if (failure_) std::rethrow_exception(failure_);
    lock.unlock();
    std::exception_ptr failure;
    try {
      writer_->append(bytes);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    failure_ = failure;
    ++next_;
    changed_.notify_all();
    if (failure) std::rethrow_exception(failure);
  }

  void commit() override {
    if (failure_) std::rethrow_exception(failure_);
    writer_->commit();
  }

 private:
  std::unique_ptr<Writer> writer_;
  std::mutex mutex_;
  std::condition_variable changed_;
  size_t next_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<PartWriter> Store::create_in_parts(const std::string& key, Parts parts) {
  auto writer = create(key, IfExists::kReplace);
  writer->expect_size(parts.object_bytes);
  return std::make_unique<PartsInTurn>(std::move(writer));
}

void Store::put(const std::string& key, std::string_view bytes) {
  const auto writer = create(key, IfExists::kReplace);
  writer->expect_size(bytes.size());
  writer->append(bytes);
  writer->commit();
}

std::vector<ObjectInfo> Store::list_starting(const std::string& folder,
                                             std::span<const std::string> starts) const {
  std::vector<ObjectInfo> entries = list(folder);
  std::erase_if(entries, [starts](const ObjectInfo& entry) {
    const std::string_view name = std::string_view(entry.key).substr(entry.key.rfind('/') + 1);
    return std::ranges::none_of(starts, [name](auto& start) { return name.starts_with(start); });
  });
  return entries;
}

void Store::walk(const std::string& folder, const Visit& visit) const {
  walk_folder(*this, folder, visit, 0);
}

std::shared_ptr<Reader> Store::open_version(const ObjectInfo& object) const {
  auto reader = open(object.key);
  if (reader->info().version != object.version) {
    throw Error(Code::kChanged, "{}: changed after it was listed", object.key);
  }
  return reader;
}

void Store::remove_many(std::span<const std::string> keys) {
  for (const std::string& key : keys) remove(key);
}

void Store::set_replication(const std::string& key, unsigned /*copies*/) {
  throw Error(Code::kUnsupported, "{}: its store has no setting for the number of copies", key);
}

}  // namespace headrace
