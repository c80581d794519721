#include "node/dispatcher.h"

namespace headrace::node {

Dispatcher::Dispatcher(Site& site, Fills& fills)
    : site_(site),
      fills_(fills),
      scheduler_(site.self, *this),
      ticker_([this] { return scheduler_.tick(); }) {}

// Planners and copiers wake the ticker, so it goes last.
Dispatcher::~Dispatcher() {
  ticker_.stop();
  scheduler_.stop();
  crew_.reset();
}

std::unique_ptr<Orders> Dispatcher::make_orders(const Intent& intent) {
  return intent.kind == Intent::Kind::kPlan ? make_plan_orders(site_, [this] { ticker_.wake(); })
                                            : make_file_orders(site_.self);
}

std::unique_ptr<Copier> Dispatcher::make_copier(const Errand& errand) {
  return std::make_unique<Copier>(site_, errand.is_urgent ? crew_->urgent_copiers : crew_->copiers,
                                  errand.account, [this] { ticker_.wake(); });
}

void Dispatcher::retire(std::unique_ptr<Orders> orders) {
  crew_->closer.post(0, [dropped = std::shared_ptr(std::move(orders))] {});
}

void Dispatcher::check(const Snapshot& known, const Errand& errand, const Order& order) const {
  site_.check_read(known, *errand.tenant, order.object.place);
}

bool Dispatcher::bring(const Errand& errand, const Order& order, Done done) {
  const BlockCache::Pin block = site_.cache.pin(order.object, order.index);
  site_.cache.hold(block, order.slices, errand.account,
                   {errand.tenant->name, order.worth, order.is_extra});
  if (site_.cache.missing(block, order.slices) == 0) return true;
  site_.shares.take_turn(errand.path, errand.tenant->name, order.bytes());
  fills_.ensure({.block = block,
                 .slices = order.slices,
                 .tenant = errand.tenant,
                 .worth = order.worth,
                 .account = errand.account,
                 .via = errand.via},
                std::move(done));
  return false;
}

Clock::time_point Dispatcher::turn_of(const Errand& errand) {
  const std::string& tenant = errand.tenant->name;
  return std::max(
      errand.is_urgent ? Clock::time_point() : site_.shares.turn_of(errand.path, tenant),
      errand.may_cross ? fills_.crossing_time(tenant) : Clock::time_point());
}

}  // namespace headrace::node
