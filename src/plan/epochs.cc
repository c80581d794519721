#include "plan/epochs.h"

#include "base/interrupt.h"
#include "base/text.h"

namespace headrace {

const Census& Censuses::get(uint64_t key, const std::function<Census()>& take) {
  std::unique_lock lock(mutex_);
  wait_interruptibly(taken_, lock, [&] { return !taking_.contains(key); });
  if (const auto found = censuses_.find(key); found != censuses_.end()) return found->second;
  taking_.insert(key);
  lock.unlock();
  const auto finish = [&] {
    lock.lock();
    taking_.erase(key);
    taken_.notify_all();
  };
  std::optional<Census> census;
  try {
    census = take();
  } catch (...) {
    finish();
    throw;
  }
  finish();
  return censuses_.emplace(key, std::move(*census)).first->second;
}

Epochs::Epochs(const Run& run, const std::string& name, uint32_t source, const Lengths& lengths,
               Censuses& censuses)
    : run_(run),
      name_(name),
      facts_(run.sources.at(name)),
      source_(source),
      key_(derive(derive(run.shuffle.seed, "source"), name)),
      lengths_(lengths),
      censuses_(censuses),
      sizes_(facts_.counts) {}

std::shared_ptr<const Treatment> Epochs::treatment_in(const Stage& stage) const {
  return std::make_shared<const Treatment>(
      treatment_of(run_, facts_, stage.shape.seq_len, (*stage.selections)[source_]));
}

const Census& Epochs::census(const Treatment& treatment) {
  uint64_t key = mix(derive(key_, facts_.content), treatment.key());
  for (const uint32_t length : run_.bucket_lengths) key = mix(key, length);
  const Census& taken = censuses_.get(
      key, [&] { return Census(Geometry(treatment, facts_, key_, 0), treatment, lengths_); });
  if (taken.entries.empty()) {
    throw Error(Code::kInvalid, "source {} ({}): its filters leave no document", quote(name_),
                facts_.place)
        .with_hint("`headrace inspect` shows a dataset's lengths");
  }
  return taken;
}

const EpochSize& Epochs::size(const Treatment& treatment) {
  const auto found = sizes_.find(treatment.key());
  if (found != sizes_.end()) return found->second;
  if (needs_count(treatment)) return sizes_[treatment.key()] = census(treatment).size;
  const Layout first(Geometry(treatment, facts_, key_, 0),
                     std::make_shared<const Treatment>(treatment), nullptr);
  return sizes_[treatment.key()] = {facts_.tokens, {first.rows()}};
}

std::shared_ptr<const Layout> Epochs::layout(const std::shared_ptr<const Treatment>& treatment,
                                             uint64_t epoch) {
  const Census* const counted = needs_count(*treatment) ? &census(*treatment) : nullptr;
  auto result =
      std::make_shared<const Layout>(Geometry(*treatment, facts_, key_, epoch), treatment, counted);
  const EpochSize& saved = size(*treatment);
  if (result->rows() != saved.all_rows() ||
      (counted != nullptr && counted->size.rows != saved.rows)) {
    throw Error(Code::kState, "{}: packs into {} rows, and the state says {}", facts_.place,
                result->rows(), saved.all_rows());
  }
  return result;
}

}  // namespace headrace
