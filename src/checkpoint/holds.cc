#include "checkpoint/holds.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "base/checksum.h"
#include "base/error.h"
#include "base/host_name.h"
#include "base/process.h"
#include "checkpoint/names.h"

namespace headrace::checkpoint {
namespace {

constexpr std::array<std::string_view, 4> kUses{"pin", "read", "write", "remove"};
constexpr Duration kBriefly = std::chrono::seconds(5);
constexpr int kRenewalsPerTerm = 8;

// Equal where process ids mean the same.
std::string host_id() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code problem;
  const std::string space = std::filesystem::read_symlink("/proc/self/ns/pid", problem);
  if (boot.empty() || problem) return random_id().substr(0, 16);
  return digest_of(boot + space + host_name()).substr(0, 16);
}

std::vector<std::string_view> split(std::string_view text) {
  std::vector<std::string_view> words;
  for (size_t dot = 0; dot != std::string_view::npos; text.remove_prefix(dot + 1)) {
    dot = text.find('.');
    words.push_back(text.substr(0, dot));
  }
  return words;
}

// FOLDER.pin, or FOLDER.USE.TERM_MS.HOST.PROCESS.RANDOM
std::optional<Hold> hold_of(const ObjectInfo& file, const std::string& host) {
  const auto words = split(std::string_view(file.key).substr(file.key.rfind('/') + 1));
  if (words.size() < 2 || !Attempt::named(words[0])) return std::nullopt;
  const auto* use = std::ranges::find(kUses, words[1]);
  if (use == kUses.end()) return std::nullopt;
  Hold hold{.key = file.key,
            .folder = std::string(words[0]),
            .use = static_cast<Use>(use - kUses.begin()),
            .modified_ms = file.modified_ms};
  if (hold.use == Use::kPin) return hold;
  if (words.size() != 6) return std::nullopt;
  const auto term_ms = number_in(words[2], "", "");
  const auto process = number_in(words[4], "", "");
  if (!term_ms || !process) return std::nullopt;
  // Some stores keep times in whole seconds.
  hold.expires_ms =
      file.modified_ms + 1000 + static_cast<int64_t>(std::min(*term_ms, kLastStep / 2));
  hold.is_orphan =
      words[3] == host && ::kill(static_cast<pid_t>(*process), 0) != 0 && errno == ESRCH;
  return hold;
}

void renew(const Place& file, Duration term, const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  while (
      !never.wait_for(lock, stop, term / kRenewalsPerTerm, [&] { return stop.stop_requested(); })) {
    try_briefly([&] { file.write(""); });
  }
}

}  // namespace

Holds::Holds(const Place& place) {
  const std::string host = host_id();
  for (const ObjectInfo& file : place.store->list((place / kHoldsName).key)) {
    if (auto hold = hold_of(file, host)) holds_.push_back(std::move(*hold));
  }
  for (const Hold& hold : holds_) {
    if (hold.use != Use::kPin) now_ms_ = std::max(now_ms_, hold.modified_ms);
  }
}

bool Holds::has_live(std::string_view folder, Use use) const {
  return std::ranges::any_of(holds_, [&](const Hold& hold) {
    return hold.use == use && hold.folder == folder && hold.is_live(now_ms_);
  });
}

Lease::Lease(const Place& place, std::string_view folder, Use use, Duration term)
    : file_(place / kHoldsName /
            fmt::format("{}.{}.{}.{}.{}.{:.8}", folder, kUses.at(static_cast<size_t>(use)),
                        term / std::chrono::milliseconds(1), host_id(), ::getpid(), random_id())),
      generation_(fork_generation()) {
  file_.write("");
  renewer_ = std::make_unique<std::jthread>(
      [this, term](const std::stop_token& stop) { renew(file_, term, stop); });
}

Lease::~Lease() {
  if (generation_ != fork_generation()) {
    [[maybe_unused]] const std::jthread* parents = renewer_.release();
    return;
  }
  renewer_.reset();
  if (!is_left_) try_briefly([this] { file_.remove(); });
}

void set_pin(const Place& place, std::string_view folder, bool is_pinned) {
  const Place file = place / kHoldsName / fmt::format("{}.pin", folder);
  if (is_pinned) {
    file.write("");
  } else {
    file.remove();
  }
}

bool try_briefly(const std::function<void()>& action) noexcept {
  try {
    const Interruptible briefly([start = Clock::now()] {
      if (since(start) > kBriefly) throw Error(Code::kCancelled, "the store is too slow");
    });
    action();
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace headrace::checkpoint
