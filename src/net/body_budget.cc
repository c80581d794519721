#include "net/body_budget.h"

namespace headrace {

void BodyBudget::grant() {
  while (!waiting_.empty() && waiting_.front()->fits()) {
    Claim& claim = *waiting_.front();
    waiting_.pop_front();
    held_bytes_ += claim.bytes_;
    claim.is_granted_ = true;
    claim.on_grant_();
  }
}

BodyBudget::Claim::Claim(std::shared_ptr<BodyBudget> budget, uint64_t bytes,
                         std::function<void()> on_grant)
    : budget_(std::move(budget)), bytes_(bytes), on_grant_(std::move(on_grant)) {
  const std::lock_guard lock(budget_->mutex_);
  if (budget_->waiting_.empty() && fits()) {
    budget_->held_bytes_ += bytes_;
    is_granted_ = true;
  } else {
    place_ = budget_->waiting_.insert(budget_->waiting_.end(), this);
  }
}

BodyBudget::Claim::~Claim() {
  const std::lock_guard lock(budget_->mutex_);
  if (is_granted_) {
    budget_->held_bytes_ -= bytes_;
  } else {
    budget_->waiting_.erase(place_);
  }
  budget_->grant();
}

bool BodyBudget::Claim::fits() const {
  return budget_->held_bytes_ == 0 ||
         Uint128{budget_->held_bytes_} + bytes_ <= budget_->most_bytes_;
}

bool BodyBudget::Claim::is_granted() const {
  const std::lock_guard lock(budget_->mutex_);
  return is_granted_;
}

void BodyBudget::Claim::shrink_to(uint64_t bytes) {
  if (bytes >= bytes_) return;
  const std::lock_guard lock(budget_->mutex_);
  budget_->held_bytes_ -= bytes_ - bytes;
  bytes_ = bytes;
  budget_->grant();
}

}  // namespace headrace
