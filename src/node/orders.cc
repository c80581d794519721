#include "node/orders.h"

#include "cache/page.h"

namespace headrace::node {
namespace {

class FileOrders final : public Orders {
 public:
  explicit FileOrders(const Site& site) : site_(site) {}

  void follow(const std::shared_ptr<const IntentRecord>& record,
              const std::shared_ptr<const cluster::View>& view) override {
    record_ = record;
    view_ = view;
  }

  void restart() override { file_ = index_ = 0; }

  std::optional<Order> next() override {
    const uint32_t copies = std::max(record_->intent->copies, site_.self.copies);
    for (; !is_exhausted(); ++file_, index_ = 0) {
      const ObjectVersion& file = (*record_->files)[file_];
      while (index_ < file.blocks()) {
        const uint64_t index = index_++;
        if (const auto rank = own_rank(site_, *view_, file.place, index, copies)) {
          // It evicts nothing that another intent of its tenant keeps.
          return Order{file,
                       index,
                       slices_of({0, file.bytes_in(index)}),
                       {Worth::kKept, -1},
                       *rank >= site_.self.copies};
        }
      }
    }
    return std::nullopt;
  }

  bool is_exhausted() const override { return file_ >= record_->files->size(); }

 private:
  const Site& site_;
  std::shared_ptr<const IntentRecord> record_;
  std::shared_ptr<const cluster::View> view_;
  size_t file_ = 0;
  uint64_t index_ = 0;
};

}  // namespace

std::unique_ptr<Orders> make_file_orders(const Site& site) {
  return std::make_unique<FileOrders>(site);
}

std::optional<size_t> own_rank(const Site& site, const cluster::View& view,
                               const std::string& place, uint64_t index, uint32_t copies) {
  const cluster::View::Pool* const pool = view.pool_of(place);
  if (pool == nullptr) return std::nullopt;
  const cluster::Members best = pool->rank(site.self.zone, object_name("", place), index, copies);
  const auto found = std::ranges::find(best, site.self.id, &cluster::Member::id);
  return found == best.end() ? std::nullopt : std::optional<size_t>(found - best.begin());
}

}  // namespace headrace::node
