#include "node/lookups.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "checkpoint/names.h"
#include "node/json_reply.h"
#include "store/links.h"

namespace headrace::node {
namespace {

constexpr Duration kLongestLookUp = std::chrono::seconds(15);
constexpr size_t kMostEntries = 50'000;
constexpr Duration kRemembered = std::chrono::seconds(30);
constexpr size_t kMostRemembered = 16'384;

// An entry at a time, since JSON as a tree takes many times its size.
std::string list(const Place& folder, bool is_deep) {
  std::string text =
      fmt::format(R"({{"folder":"{}","entries":[)", percent_encode(folder.key, "/:"));
  size_t count = 0;
  const Store::Visit add = [&](const ObjectInfo& entry) {
    if (++count > kMostEntries) {
      throw Error(Code::kUnsupported, "{}: has over {} entries, the most that a node lists",
                  printable(folder.key), format_count(kMostEntries));
    }
    text.append(count > 1 ? "," : "").append(dump_json(cluster::as_json(entry)));
  };
  if (is_deep) {
    folder.store->walk(folder.key, add);
  } else {
    std::ranges::for_each(folder.store->list(folder.key), add);
  }
  return text + "]}";
}

// `real` is where the place leads.
bool ends_in_link(const Place& place, const std::string& real) {
  return real != place.key &&
         real != fmt::format("{}/{}", place.store->without_links(place.parent().key), place.name());
}

}  // namespace

std::optional<ObjectInfo> Lookups::recall(const Snapshot& known, const std::string& place) {
  for (const auto& [id, record] : known.intents) {
    const bool is_fixed = record->intent->kind == Intent::Kind::kCheckpoint ||
                          checkpoint::Attempt::named(Place{nullptr, record->place}.name());
    if (const ObjectVersion* const file = is_fixed ? record->find(place) : nullptr)
      return cluster::info_of(*file);
  }
  const std::lock_guard lock(mutex_);
  const auto found = seen_.find(place);
  if (found == seen_.end() || since(found->second.second) > kRemembered) return std::nullopt;
  return found->second.first;
}

std::string Lookups::describe(const std::optional<ObjectInfo>& object, const std::string& place,
                              const StoredChecksums& checksums) const {
  return dump_json({{"object", object ? cluster::as_json(*object) : Json()},
                    {"place", percent_encode(place, "/:")},
                    {"copies", site_.snapshot()->copies_of(place, site_.self.zone)},
                    {"checksums", cluster::as_json(checksums)}});
}

void Lookups::look_up(const Asker& asker, Kind kind, const std::string& place, Done done) {
  site_.origins.locate(place);
  asker.tenant->check_read(place);
  if (kind == Kind::kSealed) {
    if (const auto object = recall(*asker.known, place)) {
      done(json_reply(describe(object, place, {})), {});
      return;
    }
    kind = Kind::kStat;
  }
  const Question question{kind, asker.tenant->name, place};
  const std::lock_guard lock(mutex_);
  const auto [found, is_new] = waiting_.try_emplace(question);
  found->second.push_back(std::move(done));
  if (is_new) post(question);
}

std::string Lookups::ask_origin(const Question& question) {
  const auto& [kind, tenant, typed] = question;
  const TimeLimit limit(kLongestLookUp, fmt::format("{}: looking it up", printable(typed)));
  const std::string real = site_.origins.resolve(typed).typed();
  const Place place = site_.origins_for(tenant)(real);
  if (kind == Kind::kList || kind == Kind::kWalk) return list(place, kind == Kind::kWalk);
  std::optional<ObjectInfo> object = place.stat();
  if (object && object->is_folder && is_in_volume(typed) &&
      ends_in_link(site_.origins.locate(typed), real))
    object->version = kLinkVersion;
  const bool is_file = object && !object->is_folder;
  {
    const std::lock_guard lock(mutex_);
    if (seen_.size() == kMostRemembered) seen_.clear();
    seen_.erase(real);
    if (is_file) seen_[real] = {*object, Clock::now()};
  }
  return describe(
      object, real,
      is_file && kind == Kind::kChecksums ? place.store->checksums(*object) : StoredChecksums());
}

void Lookups::post(const Question& question) {
  (std::get<Kind>(question) >= Kind::kList ? listers_ : workers_)
      .post(std::get<1>(question), [this, question] {
        std::unique_lock lock(mutex_);
        const std::vector<Done> askers = std::exchange(waiting_[question], {});
        lock.unlock();
        Reply answer;
        std::optional<Error> failure;
        try {
          answer = json_reply(ask_origin(question), std::get<1>(question));
        } catch (const Error& problem) {
          failure = problem;
        } catch (const std::exception& problem) {
          failure = Error(Code::kIo, "{}", problem.what());
        }
        for (const Done& done : askers) done(answer, failure);
        lock.lock();
        if (waiting_[question].empty()) {
          waiting_.erase(question);
        } else {
          post(question);
        }
      });
}

}  // namespace headrace::node
