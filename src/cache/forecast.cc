#include "cache/forecast.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/process.h"

namespace headrace {
namespace {

// The file is a JobClock, a ListHead and the uses, sorted by name and page. The first byte is
// locked.
struct ListHead {
  uint64_t count = 0;
  uint64_t checksum = 0;
};

constexpr uint64_t kHeadAt = sizeof(JobClock);
constexpr uint64_t kUsesAt = kHeadAt + sizeof(ListHead);
constexpr Interval kAlive{0, 1};
constexpr uint64_t kMostUses = uint64_t{1} << 20U;
// Longer ones are divided, so that a search knows how far back to start.
constexpr uint64_t kLongestUsePages = 128;
constexpr std::string_view kSuffix = ".plan";

std::pair<uint64_t, uint64_t> order_of(const Use& use) { return {use.name, use.pages.begin}; }

uint64_t checksum_of(std::span<const Use> uses) {
  return hash_bytes({reinterpret_cast<const char*>(uses.data()), uses.size_bytes()});
}

// Calls `visit` with the file of each living job.
template <typename Visit>
void for_each_job(const std::string& folder, const Visit& visit) {
  std::error_code failure;
  for (std::filesystem::directory_iterator entry(folder, failure), end; !failure && entry != end;
       entry.increment(failure)) {
    if (!entry->path().native().ends_with(kSuffix)) continue;
    try {
      const SharedFile file(entry->path(), SharedFile::Mode::kReadOnly);
      if (file.is_locked(kAlive)) {
        visit(file);
      } else if (file.size() > 0) {  // An empty one may be about to be locked.
        ::unlink(file.path().c_str());
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the job has just ended.
    }
  }
}

}  // namespace

Forecast::Forecast(const std::string& folder)
    : file_(fmt::format("{}/{:.16}{}", folder, random_id(), kSuffix)) {
  try {
    file_.try_lock(kAlive);
    set_clock({});
  } catch (const Error&) {
    ::unlink(file_.path().c_str());
    throw;
  }
}

Forecast::~Forecast() { ::unlink(file_.path().c_str()); }

void Forecast::set_clock(const JobClock& clock) const { file_.write(0, std::span(&clock, 1)); }

void Forecast::set_uses(const std::vector<Use>& uses) const {
  std::vector<Use> parts;
  for (const Use& use : uses) {
    for (uint64_t at = use.pages.begin; at < use.pages.end && parts.size() < kMostUses;
         at += kLongestUsePages) {
      parts.emplace_back(use).pages = {at, std::min(at + kLongestUsePages, use.pages.end)};
    }
  }
  std::ranges::sort(parts, {}, order_of);
  const ListHead head{parts.size(), checksum_of(parts)};
  file_.write(kUsesAt, std::span(parts));
  file_.write(kHeadAt, std::span(&head, 1));
}

void Forecasts::refresh() {
  std::map<std::string, Job> living;
  for_each_job(folder_, [&](const SharedFile& file) {
    Job& job = living[file.path()];
    if (const auto known = jobs_.find(file.path()); known != jobs_.end())
      job = std::move(known->second);
    read(file, job);
  });
  jobs_ = std::move(living);
}

// A list that is being rewritten fails its checksum, and the old one serves.
void Forecasts::read(const SharedFile& file, Job& job) {
  file.read(0, std::span(&job.clock, 1));
  double& pace = job.clock.steps_per_second;
  pace = pace > 1e-6 ? std::min(pace, 1e9) : 1e-6;
  ListHead head;
  file.read(kHeadAt, std::span(&head, 1));
  if (head.checksum == job.checksum || head.count > kMostUses) return;
  std::vector<Use> uses(head.count);
  file.read(kUsesAt, std::span(uses));
  if (checksum_of(uses) != head.checksum) return;
  job.uses = std::move(uses);
  job.checksum = head.checksum;
}

void Forecasts::lower_to_next_use(uint64_t name, uint64_t first_page,
                                  std::span<float> seconds) const {
  const uint64_t end_page = first_page + seconds.size();
  const std::pair earliest{name, first_page - std::min(first_page, kLongestUsePages)};
  for (const auto& [path, job] : jobs_) {
    const JobClock& clock = job.clock;
    auto use = std::ranges::lower_bound(job.uses, earliest, {}, order_of);
    if ((use != job.uses.end() && use->name == name) ||
        (use != job.uses.begin() && std::prev(use)->name == name)) {
      for (float& wait : seconds) wait = std::min(wait, kBeyondSight);
    }
    for (; use != job.uses.end() && use->name == name && use->pages.begin < end_page; ++use) {
      if (use->first_step < clock.fetched_step && use->end_step <= clock.reading_step) continue;
      const uint64_t steps = use->first_step - std::min(use->first_step, clock.fetched_step);
      const auto wait = static_cast<float>(static_cast<double>(steps) / clock.steps_per_second);
      for (uint64_t page = std::max(use->pages.begin, first_page);
           page < std::min(use->pages.end, end_page); ++page) {
        seconds[page - first_page] = std::min(seconds[page - first_page], wait);
      }
    }
  }
}

size_t count_forecasts(const std::string& folder) {
  size_t count = 0;
  for_each_job(folder, [&count](const SharedFile& /*file*/) { ++count; });
  return count;
}

}  // namespace headrace
