#include "node/decode/decodes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "base/background.h"
#include "base/checksum.h"
#include "base/settings.h"

namespace headrace::node {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr Duration kHold = seconds(2);
constexpr size_t kMostHeld = 512;
constexpr size_t kMostPreparing = 512;  // Of one tenant.
constexpr size_t kMostWaiters = 256;    // Of one result.
// By then the loader has decoded it itself.
constexpr Duration kGrace = seconds(1);
// A worker serves one tenant, so that a file which takes it over sees no other's data.
constexpr size_t kTenantsOfThread = 4;
constexpr Duration kIdleWorker = seconds(60);
constexpr Duration kLongestWait = seconds(30);
constexpr uint64_t kTaskBytes = 16 * kKiB;

// To plain reads. Unlike a worker this thread shares locks with them, so it must not starve.
void give_way() {
  run_in_background();
  lower_priority();
}

Duration duration_of(double time) {
  return Duration(static_cast<int64_t>(std::min(time, 60.0) * 1e6));
}

}  // namespace

// Counts against the memory for as long as it lives.
struct Decodes::Lease {
  Lease(std::array<Count, 2> totals, uint64_t own) : counts(std::move(totals)), bytes(own) {
    for (const Count& count : counts) *count += bytes;
  }
  ~Lease() {
    for (const Count& count : counts) *count -= bytes;
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  std::array<Count, 2> counts;  // The node's and the tenant's.
  uint64_t bytes;
  std::optional<Descriptor> memory;
};

struct Decodes::Waiter {
  Respond respond;
  Clock::time_point came_at = Clock::now();

  void answer(Reply reply) const {
    reply.headers.emplace_back(cluster::kWaitedHeader, std::to_string(since(came_at).count()));
    respond(std::move(reply));
  }
};

struct Decodes::Task {
  std::string name;
  Decoding work;
  std::string decoder;
  Clock::time_point deadline;
  std::shared_ptr<Lease> input;
  std::shared_ptr<Lease> output;
  std::vector<Waiter> waiters;
  std::string bytes;
  std::optional<Reply> reply;  // Once it is held.
  Clock::time_point done_at;
};

Decodes::Decodes(Site& site)
    : site_(site),
      options_(site.options.decode),
      planned_(site),
      queue_(std::max(options_.workers, 1U)),
      sweeper_([this] { return sweep(); }) {}

Reply Decodes::declined(std::string_view why, Duration retry, bool is_busy) {
  ++site_.counters.declined_decodes;
  Reply reply{cluster::kDeclinedStatus,
              {{"content-type", "application/json"},
               {std::string(cluster::kRetryHeader), std::to_string(retry.count() / 1000)}},
              dump_json({{"declined", why}})};
  if (is_busy) reply.headers.emplace_back(cluster::kBusyHeader, "1");
  return reply;
}

void Decodes::decode(const Asker& asker, cluster::DecodeRequest request, Respond respond) {
  const Tenant& tenant = *asker.tenant;
  if (options_.workers == 0 || site_.self.is_draining) {
    respond(declined("this node does not decode", seconds(30), true));
  } else if (tenant.cpu == 0) {
    respond(declined("the tenant's quota of CPU is 0", seconds(10), true));
  } else if (!request.zone.empty() && request.zone != site_.self.zone) {
    respond(declined("the node is in another zone", seconds(30), true));
  } else if (preparers_.count_of(tenant.name) >= kMostPreparing) {
    respond(
        declined("the tenant has too many items waiting for their bytes", milliseconds(200), true));
  } else {
    preparers_.post(tenant.name,
                    [this, asker, request = std::move(request),
                     waiter = Waiter{std::move(respond)}] { prepare(asker, request, waiter); });
  }
}

void Decodes::prepare(const Asker& asker, const cluster::DecodeRequest& request,
                      const Waiter& waiter) {
  give_way();
  std::shared_ptr<Task> task;
  try {
    const TimeLimit limit(options_.timeout, "reading the item");
    std::optional<Decoding> work = planned_.find(asker, request);
    if (!work) {
      waiter.answer(declined("no plan of the tenant has that source", milliseconds(250)));
    } else if (work->hash != request.hash) {
      waiter.answer(declined("this node's transform differs", seconds(60)));
    } else if (!work->problem().empty() || work->stored_bytes() > kLargestWholeItem ||
               work->result_bytes() > cluster::kLargestDecodedBytes) {
      waiter.answer(declined("the item is too large, or is known to be bad"));
    } else {
      task = admit(*asker.tenant, request, std::move(*work), waiter);
    }
    if (!task) return;
    task->bytes = task->work.read();
  } catch (const std::exception& problem) {
    const auto* const known = dynamic_cast<const Error*>(&problem);
    Reply reply =
        declined(problem.what(),
                 known != nullptr && known->code() == Code::kCorrupt ? Duration() : seconds(5));
    task ? finish(task, reply) : waiter.answer(std::move(reply));
    return;
  }
  const std::lock_guard lock(mutex_);
  queue_.add(*asker.tenant, task->deadline, task,
             static_cast<double>(task->work.cost) * spent_seconds_ / spent_cost_, Clock::now());
  if (threads_.size() < options_.workers)
    threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  added_.notify_one();
}

// Needs the lock.
void Decodes::drop_held(uint64_t wanted_bytes) {
  while (!held_.empty() &&
         (held_.size() > kMostHeld || *held_bytes_ + wanted_bytes > options_.memory_bytes / 2 ||
          since(held_.front()->done_at) > kHold)) {
    tasks_.erase(held_.front()->name);
    held_.pop_front();
  }
}

// Needs the lock. Null if there is no room. A tenant leaves as much free as it takes.
std::shared_ptr<Decodes::Lease> Decodes::lease(const Tenant& tenant, uint64_t bytes) {
  drop_held(bytes);
  Count& own = tenant_bytes_[tenant.name];
  if (!own) own = std::make_shared<std::atomic<uint64_t>>(0);
  if (*held_bytes_ + *own + (2 * bytes) > options_.memory_bytes) return nullptr;
  return std::make_shared<Lease>(std::array{held_bytes_, own}, bytes);
}

// Null if the waiter has been answered, or has joined another.
std::shared_ptr<Decodes::Task> Decodes::admit(const Tenant& tenant,
                                              const cluster::DecodeRequest& request, Decoding work,
                                              const Waiter& waiter) {
  const std::string name = fmt::format("{} {} {}", tenant.name, work.hash, request.decoder);
  const Duration within = std::min(request.within, kLongestWait);
  const auto deadline = waiter.came_at + within;
  std::unique_lock lock(mutex_);
  std::optional<Reply> reply;
  const auto found = tasks_.find(name);
  const Duration over = duration_of(queue_.wait_of(tenant, deadline, Clock::now())) - within;
  if (found != tasks_.end() && !found->second->reply &&
      found->second->waiters.size() < kMostWaiters) {
    found->second->waiters.push_back(waiter);
    return nullptr;
  }
  if (found != tasks_.end()) {
    reply = found->second->reply;
  } else if (over > milliseconds(50)) {
    reply = declined("the node would be late, or the tenant is at its quota of CPU",
                     std::min<Duration>(over, seconds(1)), true);
  } else if (auto output = lease(tenant, work.result_bytes() + kTaskBytes)) {
    // On its way from the worker the result is in memory twice.
    if (auto input = lease(tenant, work.stored_bytes() + work.result_bytes())) {
      return tasks_[name] =
                 std::make_shared<Task>(name, std::move(work), request.decoder, deadline,
                                        std::move(input), std::move(output), std::vector{waiter});
    }
  }
  lock.unlock();
  waiter.answer(reply ? std::move(*reply)
                      : declined("the node's memory for decoding is full", milliseconds(50), true));
  return nullptr;
}

void Decodes::finish(const std::shared_ptr<Task>& task, const Reply& reply) {
  std::unique_lock lock(mutex_);
  const std::vector<Waiter> waiters = std::exchange(task->waiters, {});
  std::string().swap(task->bytes);
  task->input = task->output = nullptr;
  task->done_at = Clock::now();
  if (reply.status == 200) {
    task->reply = reply;
    held_.push_back(task);
  } else {
    tasks_.erase(task->name);
  }
  lock.unlock();
  for (const Waiter& waiter : waiters) waiter.answer(reply);
}

// Returns the CPU time that it took.
Duration Decodes::run(const std::string& tenant, const std::shared_ptr<Task>& task, Pool& pool) {
  if (Clock::now() > task->deadline + kGrace) {
    finish(task, declined("the node is late", milliseconds(100), true));
    return {};
  }
  const auto start = Clock::now();
  std::unique_ptr<Worker> worker;
  if (const auto own = std::ranges::find(pool, tenant, &Pool::value_type::first);
      own != pool.end()) {
    worker = std::move(own->second);
    pool.erase(own);
  }
  const Duration before = worker ? worker->cpu_time() : Duration();
  Duration spent{};
  try {
    const TimeLimit limit(options_.timeout, "decoding");
    if (!worker) worker = std::make_unique<Worker>(options_.worker_memory_bytes);
    std::string result;
    const Worker::Verdict verdict = worker->decode(task->work, task->bytes, task->decoder, result);
    spent = worker->cpu_time() - before;
    pool.emplace_front(tenant, std::move(worker));
    if (pool.size() > kTenantsOfThread) pool.pop_back();
    if (verdict != Worker::Verdict::kDecoded) {
      finish(task, verdict == Worker::Verdict::kOtherDecoder
                       ? declined("this node's decoder differs", seconds(60))
                       : declined("the item cannot be decoded here"));
      return spent;
    }
    const int memory = task->output->memory.emplace(::memfd_create("decoded", MFD_CLOEXEC)).get();
    if (memory < 0 || ::write(memory, result.data(), result.size()) != std::ssize(result))
      throw system_error(errno, "hold", "a decoded item");
    ++site_.counters.decoded_items;
    site_.counters.decoded_bytes += result.size();
    finish(task,
           {.headers = {{std::string(cluster::kCrcHeader), fmt::format("{:08x}", crc32c(result))},
                        {std::string(cluster::kDecodeTimeHeader),
                         std::to_string(since(start).count())},
                        {std::string(cluster::kWorkersHeader), std::to_string(options_.workers)},
                        {"content-type", "application/octet-stream"}},
            .file = {memory, {0, result.size()}, task->output}});
  } catch (const std::exception& problem) {
    ++site_.counters.failed_decodes;
    if (!has_warned_.exchange(true))
      warn(fmt::format("{}; its loader will decode the item", problem.what()));
    finish(task, declined(problem.what(), milliseconds(500)));
    spent = since(start);
  }
  return spent;
}

void Decodes::work(const std::stop_token& stop) {
  give_way();
  const Interruptible until_stopped(stop);
  Pool pool;
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const std::optional<Queue::Taken> taken = queue_.take(Clock::now());
    if (!taken && !queue_.empty()) {
      added_.wait_for(lock, milliseconds(10));  // All that waits is over its quota.
    } else if (!taken &&
               !added_.wait_for(lock, stop, kIdleWorker, [this] { return !queue_.empty(); })) {
      lock.unlock();
      pool.clear();
      lock.lock();
    }
    if (!taken) continue;
    lock.unlock();
    const Duration spent = run(taken->tenant, taken->item, pool);
    site_.counters.decode_microseconds += spent.count();
    lock.lock();
    queue_.charge(*taken, seconds_of(spent));
    if (!taken->item->reply) continue;
    spent_seconds_ += (seconds_of(spent) - spent_seconds_) / 64;
    spent_cost_ += (static_cast<double>(taken->item->work.cost) - spent_cost_) / 64;
  }
}

Duration Decodes::sweep() {
  planned_.sweep();
  const std::lock_guard lock(mutex_);
  drop_held(0);
  site_.counters.decode_held_bytes = held_bytes_->load();
  return milliseconds(500);
}

}  // namespace headrace::node
