#include "cluster/fallback.h"

#include <unistd.h>

#include <filesystem>

#include "store/archive.h"

namespace headrace::cluster {
namespace {

constexpr Duration kPatience = std::chrono::seconds(30);
constexpr Duration kPause = std::chrono::milliseconds(250);

// A restore takes hours, and nobody may have asked for one.
bool may_pass(const Error& error) { return error.code() == Code::kIo && !is_frozen(error); }

}  // namespace

void nodes_or_origin(Client& client, const std::string& place, const AskNodes& ask_nodes,
                     const std::function<void()>& ask_origin) {
  std::string folder;
  bool insists = false;
  for (const auto start = Clock::now();; sleep_interruptibly(kPause)) {
    const auto route = client.route(place);
    const auto failure = route ? ask_nodes(*route, insists) : Error(Code::kIo, "no node reads it");
    if (!failure) return;
    if (failure->code() == Code::kDenied) throw Error(*failure);
    if (route && place.starts_with('/')) folder = route->pool->origin.place;
    try {
      // Or else its files would seem not to exist.
      if (!folder.empty() && mount_of(folder) == Mount::kAbsent)
        throw Error(Code::kIo, "{}: this host has no {}", place, folder);
      ask_origin();
      return;
    } catch (const Error& problem) {
      if (!may_pass(problem)) throw;
      if (!may_pass(*failure)) throw Error(*failure);
      insists = true;
      if (since(start) < kPatience) continue;
      throw Error(Code::kIo, "{}; and through the cluster: {}", problem.what(), failure->what())
          .with_hint(problem.hint());
    }
  }
}

bool origin_until_nodes(Client& client, const std::function<void()>& ask_origin) {
  try {
    ask_origin();
    return true;
  } catch (const Error& problem) {
    if (!may_pass(problem)) throw;
    for (const auto start = Clock::now(); since(start) < kPatience; sleep_interruptibly(kPause)) {
      if (client.view()) return false;
      try_resting_nodes(client);
    }
    throw Error(Code::kIo, "{}; and no node of the cluster answers", problem.what())
        .with_hint(problem.hint());
  }
}

void try_resting_nodes(Client& client) {
  try {
    client.ask("GET", "/v1/members");
  } catch (const Error& problem) {
    if (problem.code() != Code::kIo) throw;
  }
}

Mount mount_of(const std::string& folder) {
  if (::access(folder.c_str(), X_OK) != 0) return Mount::kAbsent;
  std::error_code failure;
  return std::filesystem::is_empty(folder, failure) && !failure ? Mount::kEmpty : Mount::kThere;
}

}  // namespace headrace::cluster
