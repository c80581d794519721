#include "cluster/waiting.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"

namespace headrace::cluster {
namespace {

constexpr Duration kLongestOutage = std::chrono::minutes(2);

class Polling {
 public:
  Polling(Client& client, const Waiting& waiting) : client_(client), waiting_(waiting) {}

  Field get(const std::string& target) {
    for (const auto asked_at = Clock::now();; pause()) {
      try {
        return client_.ask("GET", target);
      } catch (const Error& problem) {
        if (problem.code() != Code::kIo || since(asked_at) > kLongestOutage) throw;
        note(problem.what());
      }
    }
  }

  // Shows an intent's progress, and returns it.
  Field get_intent(const std::string& id) {
    Field intent = get("/v1/intents/" + percent_encode(id));
    if (waiting_.progress)
      waiting_.progress(intent["done_bytes"].integer(), intent["total_bytes"].integer());
    if (intent["state"].text() == "stalled") note(intent["problem"].text());
    return intent;
  }

  void pause() const {
    sleep_interruptibly(std::clamp<Duration>(since(start_) / 50, std::chrono::milliseconds(20),
                                             std::chrono::seconds(1)));
  }

  void note(const std::string& text) {
    if (waiting_.note && !text.empty() && noted_.insert(text).second) waiting_.note(text);
  }

 private:
  Client& client_;
  const Waiting& waiting_;
  Clock::time_point start_ = Clock::now();
  std::set<std::string> noted_;
};

Error ended(const std::string& what, const Field& it) {
  const std::string& problem = it["problem"].text();
  return {Code::kIo, "{} is {}{}{}", what, it["state"].text(), problem.empty() ? "" : ": ",
          problem};
}

// A follower may still be reporting the failed download of another release.
std::string problem_with(uint64_t number, const std::string& reported) {
  const bool is_anothers =
      reported.starts_with("release ") && !reported.starts_with(fmt::format("release {}:", number));
  return is_anothers ? "" : reported;
}

// Whether some that are ready have yet to switch. Throws if all that have not, have failed to.
bool are_switching(const Field& channel, uint64_t number, Polling& polling) {
  std::optional<Error> failure;
  bool some_lag = false;
  for (const Json& one : channel["followers"].json()) {
    if (one["serving"] == number) continue;
    const std::string problem = problem_with(number, one["problem"]);
    const std::string text =
        fmt::format("the follower {}: {}", one["id"].get<std::string>(), problem);
    if (!problem.empty()) polling.note(text);
    if (one["ready"] != number) continue;
    some_lag = some_lag || problem.empty();
    if (!problem.empty() && channel.json()["live"] == number)
      failure = Error(Code::kIo, "release {} is live, but not on {}", number, text);
  }
  if (failure && !some_lag) throw Error(*failure);
  return some_lag;
}

}  // namespace

Field wait_for_intent(Client& client, const std::string& id, const Waiting& waiting) {
  for (Polling polling(client, waiting);; polling.pause()) {
    Field intent = polling.get_intent(id);
    const std::string& state = intent["state"].text();
    if (state == "ready" || state == "done") return intent;
    if (state == "partial" || intent.find("ended_at")) throw ended("the intent " + id, intent);
  }
}

Json wait_for_release(Client& client, const std::string& channel, uint64_t number, Until until,
                      const Waiting& waiting) {
  for (Polling polling(client, waiting);; polling.pause()) {
    const Field all = polling.get("/v1/channels/" + percent_encode(channel));
    const std::vector<Field> releases = all["releases"].elements();
    const auto found = std::ranges::find(releases, number,
                                         [](const Field& one) { return one["release"].integer(); });
    const std::string what = fmt::format("release {} of {}", number, quote(channel));
    if (found == releases.end()) throw Error(Code::kNotFound, "there is no {}", what);
    const std::string& state = (*found)["state"].text();
    if (state == "loading") {
      polling.get_intent((*found)["intent"].text());
      continue;
    }
    if (state != "announced" && state != "live" && state != "replaced") throw ended(what, *found);
    const bool some_lag = until == Until::kServed && are_switching(all, number, polling);
    if ((state == "announced" && until != Until::kAnnounced) || (state == "live" && some_lag)) {
      continue;
    }
    Json result = found->json();
    result.update({{"channel", channel}, {"followers", all["followers"].json()}});
    return result;
  }
}

}  // namespace headrace::cluster
