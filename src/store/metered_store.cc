#include "store/metered_store.h"

#include <optional>

#include "base/error.h"
#include "store/forwarding_store.h"

namespace headrace {
namespace {

class MeteredReader final : public Reader {
 public:
  MeteredReader(std::shared_ptr<Reader> inner, std::shared_ptr<Meter> meter)
      : inner_(std::move(inner)),
        meter_(std::move(meter)),
        file_(meter_->file(inner_->info().key)) {}

  const ObjectInfo& info() const override { return inner_->info(); }
  void check_unchanged() const override { inner_->check_unchanged(); }
  void will_need(Interval range) const override { inner_->will_need(range); }
  bool is_remote() const override { return inner_->is_remote(); }
  bool forget(Interval range) const override { return inner_->forget(range); }

  void read(uint64_t offset, std::span<char> out) const override {
    metered([&] {
      std::optional<Meter::Fetch> fetch;
      if (!inner_->is_remote()) fetch.emplace();  // The cache times its misses.
      inner_->read(offset, out);
    });
  }

  void fetch(Interval range) const override {
    metered([&] { inner_->fetch(range); });
  }

 private:
  template <typename Use>
  void metered(const Use& use) const {
    const Meter::Scope scope(*meter_, file_);
    try {
      use();
    } catch (const Error& problem) {
      if (problem.code() != Code::kCancelled) meter_->add(Meter::kFailure);
      throw;
    }
  }

  std::shared_ptr<Reader> inner_;
  std::shared_ptr<Meter> meter_;
  Meter::File& file_;
};

class MeteredStore final : public ForwardingStore {
 public:
  MeteredStore(std::shared_ptr<Store> inner, std::shared_ptr<Meter> meter)
      : ForwardingStore(std::move(inner)), meter_(std::move(meter)) {}

 protected:
  std::shared_ptr<Reader> wrap(std::shared_ptr<Reader> reader) const override {
    return std::make_shared<MeteredReader>(std::move(reader), meter_);
  }

 private:
  std::shared_ptr<Meter> meter_;
};

}  // namespace

Opener with_meter(Opener opener, std::shared_ptr<Meter> meter) {
  return [opener = std::move(opener), meter = std::move(meter)](const std::string& typed) {
    Place place = opener(typed);
    place.store = std::make_shared<MeteredStore>(place.store, meter);
    return place;
  };
}

}  // namespace headrace
