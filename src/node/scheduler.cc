#include "node/scheduler.h"

#include <ranges>

namespace headrace::node {
namespace {

constexpr Duration kTick = std::chrono::milliseconds(500);
constexpr Duration kAfterFailure = std::chrono::seconds(2);
constexpr Duration kBetweenAccounts = std::chrono::seconds(5);
// So that the lock is let go now and then.
constexpr unsigned kOrdersInTurn = 4096;

auto urgency_of(const IntentRecord& record) {
  const Intent& intent = *record.intent;
  const Duration within =
      intent.within.value_or(intent.kind == Intent::Kind::kPlan ? Duration() : kUsualLead);
  return std::pair(-static_cast<int>(intent.priority),
                   record.created_ms + (within / std::chrono::milliseconds(1)));
}

}  // namespace

void Scheduler::stop() {
  const std::lock_guard lock(mutex_);
  for (const auto& [id, task] : tasks_) {
    task->orders.reset();
    task->copier.reset();
  }
}

Duration Scheduler::tick() {
  const std::lock_guard lock(mutex_);
  if (const auto known = workplace_.snapshot(); known != known_ && known->view) follow(known);
  if (workplace_.now() - steered_at_ > 2 * kTick) steer();  // The catalog is silent.
  std::vector<Finished> finished;
  {
    const std::lock_guard inner(finished_mutex_);
    finished.swap(finished_);
  }
  for (Finished& one : finished) take_in(one);
  const Duration pause = issue_all();
  const auto now = workplace_.now();
  const double hours =
      std::chrono::duration<double>(now - std::exchange(ticked_at_, now)).count() / 3600;
  for (const auto& [id, task] : tasks_) {
    task->byte_hours += hours * static_cast<double>(task->errand.account->held_bytes);
    judge(*task);
  }
  return pause;
}

std::shared_ptr<Scheduler::Task> Scheduler::make_task(const IntentRecord& record) {
  const Intent& intent = *record.intent;
  auto task = std::make_shared<Task>();
  Errand& errand = task->errand;
  errand = {.account = std::make_shared<Account>(),
            .via = intent.zones.size() > 1 ? intent.zones.front() : "",
            .is_urgent = intent.priority == Priority::kUrgent};
  errand.account->keeps = intent.kind != Intent::Kind::kPlan;
  errand.account->copies = std::max(intent.copies, 1U);
  if (record.is_in(self_.zone) && intent.replication == 0)
    task->orders = workplace_.make_orders(intent);
  if (!intent.destination.empty()) task->copier = workplace_.make_copier(errand);
  return task;
}

void Scheduler::follow(const std::shared_ptr<const Snapshot>& known) {
  known_ = known;
  std::erase_if(tasks_, [&](const auto& entry) {
    Task& task = *entry.second;
    const auto found = known->intents.find(entry.first);
    if (found != known->intents.end() && found->second->created_ms == task.record->created_ms)
      return false;
    task.errand.account->is_live = false;
    workplace_.preempt(*task.errand.account);
    task.copier.reset();
    workplace_.retire(std::move(task.orders));
    ended_.push_back(entry.second);
    return true;
  });
  for (const auto& [id, record] : known->intents) {
    const auto tenant = known->tenants.find(record->tenant);
    if (tenant == known->tenants.end()) continue;
    if (!record->is_in(self_.zone) && record->intent->destination.empty()) continue;
    std::shared_ptr<Task>& task = tasks_[id];
    if (!task) task = make_task(*record);
    task->record = record;
    task->errand.tenant = tenant->second;
    task->errand.path = path_to(*known->view, record->place);
    task->errand.may_cross = task->errand.path != self_.zone;
    if (task->orders) task->orders->follow(record, known->view);
    if (std::string stamp = record->stamp_under(*known->view); stamp != task->stamp) {
      task->stamp = std::move(stamp);
      restart(*task);
    }
  }
  steer();
}

void Scheduler::steer() {
  steered_at_ = workplace_.now();
  for (const auto& [id, task] : tasks_) {
    task->is_paused = must_give_way(*task);
    if (task->is_paused && task->running > 0) workplace_.preempt(*task->errand.account);
    if (task->copier) task->copier->follow(task->record, known_->view, task->is_paused);
  }
}

// An urgent intent for another zone shares only the links between zones.
bool Scheduler::must_give_way(const Task& task) const {
  const Intent& own = *task.record->intent;
  if (own.priority == Priority::kUrgent) return false;
  const cluster::View::Pool* const pool = known_->view->pool_of(task.record->place);
  const bool crosses =
      pool != nullptr && !pool->origin.zone.empty() && pool->origin.zone != self_.zone;
  return std::ranges::any_of(known_->intents | std::views::values, [&](const auto& other) {
    if (other->intent->priority != Priority::kUrgent || other->state != IntentState::kRunning ||
        other->intent->replication > 0)
      return false;
    if (!known_->is_old(workplace_.now())) return crosses || other->is_in(self_.zone);
    // Nobody can tell this node when it ends, so it goes by its own part.
    const auto part = tasks_.find(other->id);
    return part != tasks_.end() && part->second->outcome == Outcome::kUnderWay &&
           part->second->problem.empty();
  });
}

void Scheduler::restart(Task& task) {
  ++task.pass;
  task.done_bytes = 0;
  task.is_short = false;
  task.errand.account->has_lost = false;
  task.put_back.clear();
  if (task.orders) task.orders->restart();
}

void Scheduler::take_in(Finished& finished) {
  Task& task = *finished.task;
  --task.running;
  running_bytes_ -= finished.order.bytes();
  if (finished.pass != task.pass || !task.errand.account->is_live) return;
  if (!finished.failure) {
    task.done_bytes += finished.order.bytes();
    return;
  }
  const Code code = finished.failure->code();
  if (code == Code::kCancelled) {
    task.put_back.push_back(std::move(finished.order));
  } else if (code == Code::kExists && !task.errand.account->keeps) {
    // All that the cache has is needed sooner. The run will fetch it itself.
  } else if (code == Code::kExists || code == Code::kIo) {
    task.problem = finished.failure->what();
    task.put_back.push_back(std::move(finished.order));
    task.resting_until = workplace_.now() + kAfterFailure;
  } else {
    task.problem = finished.failure->what();
    task.is_short = true;
  }
}

// False if the task has no order now.
bool Scheduler::issue(const std::shared_ptr<Task>& task) {
  std::optional<Order> order;
  if (task->put_back.empty()) {
    order = task->orders->next();
    if (!order) return false;
  } else {
    order = std::move(task->put_back.front());
    task->put_back.pop_front();
  }
  const Errand& errand = task->errand;
  try {
    workplace_.check(*known_, errand, *order);
  } catch (const Error& problem) {
    task->problem = problem.what();
    task->is_short = true;
    return true;
  }
  const auto done =
      [this, sent = Finished{task, task->pass, *order}](const std::optional<Error>& failure) {
        {
          const std::lock_guard lock(finished_mutex_);
          finished_.emplace_back(sent).failure = failure;
        }
        workplace_.wake();
      };
  if (workplace_.bring(errand, *order, done)) {
    task->done_bytes += order->bytes();
    return true;
  }
  ++task->running;
  running_bytes_ += order->bytes();
  served_[errand.tenant->name] += static_cast<double>(order->bytes()) / errand.tenant->share;
  return true;
}

std::map<std::string, std::vector<std::shared_ptr<Scheduler::Task>>> Scheduler::line_up(
    Clock::time_point now) {
  std::map<std::string, std::vector<std::shared_ptr<Task>>> lines;
  for (const auto& [id, task] : tasks_) {
    if (!task->orders || task->is_paused || now < task->resting_until) continue;
    if (task->errand.account->has_lost && task->running == 0 && task->orders->is_exhausted())
      restart(*task);
    if (!task->put_back.empty() || !task->orders->is_exhausted())
      lines[task->errand.tenant->name].push_back(task);
  }
  for (auto& [tenant, line] : lines) {
    std::ranges::sort(line, std::greater(),
                      [](const auto& task) { return urgency_of(*task->record); });
    served_[tenant] = std::max(served_[tenant], least_served_);
  }
  return lines;
}

Duration Scheduler::issue_all() {
  const auto now = workplace_.now();
  auto wake_at = now + kTick;
  auto lines = line_up(now);
  const uint64_t window = workplace_.window_bytes();
  for (unsigned count = 0; !lines.empty(); ++count) {
    if (count == kOrdersInTurn) return Duration(100);
    const auto turn = std::ranges::min_element(
        lines, {}, [this](const auto& line) { return served_[line.first]; });
    const std::shared_ptr<Task>& task = turn->second.back();
    // Others' queues and losses have set the window, and they have now stopped.
    if (running_bytes_ >= (task->errand.is_urgent ? 2 * window + 4 * kBlockBytes : window)) break;
    least_served_ = served_[turn->first];
    const auto ready_at = workplace_.turn_of(task->errand);
    const bool is_held = ready_at > now;
    if (is_held) wake_at = std::min(wake_at, ready_at);
    if (is_held || !issue(task)) turn->second.pop_back();
    if (turn->second.empty()) lines.erase(turn);
  }
  return std::chrono::ceil<Duration>(wake_at - now);
}

void Scheduler::judge(Task& task) const {
  const bool has_fetched =
      !task.orders || (task.running == 0 && task.put_back.empty() &&
                       !task.errand.account->has_lost && task.orders->is_exhausted());
  Outcome outcome = Outcome::kUnderWay;
  if (has_fetched && (!task.copier || task.copier->is_done())) {
    const std::string unplanned = task.orders ? task.orders->problem() : "";
    if (!task.is_short) task.problem = task.copier ? task.copier->problem() : unplanned;
    outcome = task.problem.empty() ? Outcome::kWhole : Outcome::kShort;
  } else if (task.copier && !task.copier->problem().empty()) {
    task.problem = task.copier->problem();
  }
  const bool is_news = outcome != task.reported.outcome || task.stamp != task.reported.stamp;
  const bool is_awaited = task.errand.account->keeps || !task.record->intent->is_running;
  task.outcome = outcome;
  if (outcome != Outcome::kUnderWay && is_news && is_awaited) workplace_.report_soon();
}

void Scheduler::report(const std::function<void(const std::vector<Report>&)>& write) {
  std::vector<Report> reports;
  std::vector<std::pair<std::shared_ptr<Task>, Report>> totals;
  std::unique_lock lock(mutex_);
  const auto add = [&](const std::shared_ptr<Task>& task, bool is_last) {
    const Report total{
        task->record->id,
        task->stamp,
        task->outcome,
        task->problem,
        (task->errand.account->keeps ? task->done_bytes : task->errand.account->held_bytes.load()) +
            (task->copier ? task->copier->done_bytes() : 0),
        task->errand.account->moved_bytes,
        task->errand.account->read_bytes,
        task->byte_hours};
    const Report& last = task->reported;
    const auto news = [](const Report& r) {
      return std::tie(r.stamp, r.outcome, r.problem, r.done_bytes, r.moved_bytes, r.read_bytes);
    };
    if (news(total) == news(last) &&
        (total.byte_hours == last.byte_hours ||
         (!is_last && workplace_.now() - task->reported_at < kBetweenAccounts))) {
      return;
    }
    Report& report = reports.emplace_back(total);
    report.is_news =
        !is_last && (total.outcome != last.outcome ||
                     (total.outcome != Outcome::kUnderWay && total.stamp != last.stamp));
    report.moved_bytes -= last.moved_bytes;
    report.read_bytes -= last.read_bytes;
    report.byte_hours -= last.byte_hours;
    totals.emplace_back(task, total);
  };
  // One that was sent again under its id has a new task, whose word must be the last.
  const size_t ended = ended_.size();
  for (const auto& task : ended_) add(task, true);
  for (const auto& [id, task] : tasks_) add(task, false);
  lock.unlock();
  write(reports);
  lock.lock();
  for (auto& [task, total] : totals) {
    task->reported = std::move(total);
    task->reported_at = workplace_.now();
  }
  ended_.erase(ended_.begin(), ended_.begin() + static_cast<ptrdiff_t>(ended));
}

}  // namespace headrace::node
