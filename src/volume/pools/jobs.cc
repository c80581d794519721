#include "volume/pools/jobs.h"

#include <unistd.h>

#include "base/exit_gate.h"
#include "base/host_name.h"
#include "base/process.h"
#include "base/text.h"

namespace headrace::volume {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kLeaseTime{15'000};
constexpr Duration kBetweenRenewals = std::chrono::seconds(3);

void add_job(const Scope& scope, std::string_view job) {
  scope.transaction().post(
      "INSERT INTO volume_jobs SELECT id, $2, '', 0, 0, 0, 0 FROM volumes WHERE id = $1 "
      "ON CONFLICT (volume, job) DO UPDATE SET mark = volume_jobs.mark",
      {scope.tables().volume(), job});
}

std::unique_ptr<Lease> take(const Tables& tables, std::string_view job,
                            const std::function<bool(Scope&, const JobRow&)>& may_take) {
  const std::string holder = fmt::format("{}:{} {}", host_name(), ::getpid(), random_id());
  std::optional<JobRow> taken;
  const auto work = [&](Scope& scope) {
    taken.reset();
    add_job(scope, job);
    const JobRow row = read_job(scope, job);
    if (!may_take(scope, row)) return;
    // 2 stands for a call that this turn answers, if it gets to its end.
    scope.transaction().post(
        "UPDATE volume_jobs SET holder = $3, until_ms = $4, calls = $5 "
        "WHERE volume = $1 AND job = $2",
        {tables.volume(), job, holder, scope.transaction().now_ms() + kLeaseTime.count(),
         row.is_called_for ? 2 : 0});
    taken = row;
  };
  tables.transact({}, work, db::Durability::kVisible);
  return taken ? std::make_unique<Lease>(tables, job, holder, *taken) : nullptr;
}

}  // namespace

JobRow read_job(const Scope& scope, std::string_view job) {
  const db::Rows rows = scope.transaction().query(
      "SELECT holder, until_ms, mark, done_ms, calls FROM volume_jobs WHERE volume = $1 AND job = "
      "$2",
      {scope.tables().volume(), job});
  if (rows.empty()) return {};
  const db::Row& row = rows[0];
  const bool lasts = row.integer(1) > scope.transaction().now_ms();
  return {lasts ? row.text(0).substr(0, row.text(0).find(' ')) : "", row.integer(2), row.integer(3),
          row.integer(4) != 0};
}

void call_for(const Scope& scope, std::string_view job) {
  add_job(scope, job);
  scope.transaction().post("UPDATE volume_jobs SET calls = 1 WHERE volume = $1 AND job = $2",
                           {scope.tables().volume(), job});
}

std::unique_ptr<Lease> Lease::take_if_due(const Tables& tables, std::string_view job,
                                          const std::function<Duration(const JobRow&)>& interval) {
  const auto is_due = [&](Scope& scope, const JobRow& row) {
    return row.holder.empty() && (row.is_called_for || scope.transaction().now_ms() - row.done_ms >=
                                                           interval(row) / milliseconds(1));
  };
  if (!tables.get([&](Scope& scope) { return is_due(scope, read_job(scope, job)); }))
    return nullptr;
  return take(tables, job, is_due);
}

std::unique_ptr<Lease> Lease::seize(const Tables& tables, std::string_view job) {
  return take(tables, job, [](Scope&, const JobRow&) { return true; });
}

Lease::Lease(const Tables& tables, std::string_view job, std::string holder, JobRow row)
    : tables_(tables),
      job_(job),
      holder_(std::move(holder)),
      row_(std::move(row)),
      mark_(row_.mark),
      until_lost_([this, outer = current_interrupt()] {
        if (is_lost_) throw Error(Code::kCancelled, "another process has taken over the {}", job_);
        if (outer != nullptr) (*outer)();
      }),
      renewal_([this] {
        if (std::exchange(has_rested_, true)) write(false);
        return kBetweenRenewals;
      }) {}

Lease::~Lease() {
  renewal_.stop();
  const Interruptible to_the_end([] {});
  write(true);
}

bool Lease::answer_call() {
  bool is_called = false;
  const auto work = [&](Scope& scope) {
    is_called = scope.transaction().execute(
                    "UPDATE volume_jobs SET calls = 2 WHERE volume = $1 AND job = $2 AND calls = 1",
                    {tables_.volume(), job_}) == 1;
  };
  tables_.transact({}, work, db::Durability::kVisible);
  return is_called;
}

void Lease::write(bool is_last) {
  try {
    const ExitGate gate;
    const bool is_done = is_last && is_finished_;
    const auto work = [&](Scope& scope) {
      const int64_t now = scope.transaction().now_ms();
      is_lost_ = scope.transaction().execute(
                     "UPDATE volume_jobs SET until_ms = $4, mark = $5, done_ms = $6, "
                     "calls = CASE WHEN calls = $7 THEN 0 ELSE calls END "
                     "WHERE volume = $1 AND job = $2 AND holder = $3",
                     {tables_.volume(), job_, holder_, is_last ? 0 : now + kLeaseTime.count(),
                      mark_.load(), is_done ? now : row_.done_ms, is_done ? 2 : 0}) == 0;
    };
    tables_.transact({}, work, db::Durability::kVisible);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): at worst it runs out.
  }
}

void Pacer::spend(uint64_t bytes) {
  check_interrupt();
  if (rate_ == 0) return;
  const Duration spare = -since(free_at_);
  if (allowed_ > Duration::zero() && spare <= Duration::zero()) {
    step_bytes_ = std::min(4 * step_bytes_, kObjectBytes);
  } else if (spare > allowed_ / 2) {
    step_bytes_ = std::max(step_bytes_ / 2, kSmallestStep);
  }
  if (spare > Duration::zero()) sleep_interruptibly(spare);
  allowed_ = Duration(bytes * 1'000'000 / rate_);
  free_at_ = Clock::now() + allowed_;
}

}  // namespace headrace::volume
