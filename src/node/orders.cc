#include "node/orders.h"

#include "cache/page.h"

namespace headrace::node {
namespace {

class FileOrders final : public Orders {
 public:
  explicit FileOrders(const cluster::Member& self) : self_(self) {}

  void follow(const std::shared_ptr<const IntentRecord>& record,
              const std::shared_ptr<const cluster::View>& view) override {
    record_ = record;
    view_ = view;
  }

  void restart() override { file_ = index_ = 0; }

  std::optional<Order> next() override {
    const uint32_t copies = std::max(record_->intent->copies, self_.copies);
    const cluster::Member* const own = view_->find(self_.id);
    for (; !is_exhausted(); ++file_, index_ = 0) {
      const ObjectVersion& file = (*record_->files)[file_];
      const cluster::View::Pool* const pool = view_->pool_of(file.place);
      const uint64_t name = object_name("", file.place);
      while (pool != nullptr && index_ < file.blocks()) {
        const uint64_t index = index_++;
        if (const auto rank = pool->rank_of(own, name, index, copies)) {
          // It evicts nothing that another intent of its tenant keeps.
          return Order{file,
                       index,
                       slices_of({0, file.bytes_in(index)}),
                       {Worth::kKept, -1},
                       *rank >= self_.copies};
        }
      }
    }
    return std::nullopt;
  }

  bool is_exhausted() const override { return file_ >= record_->files->size(); }

 private:
  const cluster::Member& self_;
  std::shared_ptr<const IntentRecord> record_;
  std::shared_ptr<const cluster::View> view_;
  size_t file_ = 0;
  uint64_t index_ = 0;
};

}  // namespace

std::unique_ptr<Orders> make_file_orders(const cluster::Member& self) {
  return std::make_unique<FileOrders>(self);
}

}  // namespace headrace::node
