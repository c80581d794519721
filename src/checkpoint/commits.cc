#include "checkpoint/commits.h"

#include <nlohmann/json.hpp>
#include <ranges>
#include <set>

#include "base/workers.h"
#include "checkpoint/names.h"
#include "checkpoint/shard.h"

namespace headrace::checkpoint {
namespace {

constexpr std::string_view kFormat = "headrace-checkpoint-commit";
constexpr uint64_t kLargestRecordBytes = 64 * kKiB;

std::string record_name(uint64_t number) { return fmt::format("{:010}.json", number); }

// Nothing if it has gone.
std::optional<Commit> read_record(const Store& store, const ObjectInfo& record) {
  try {
    const Interval all{0, std::min(record.size, kLargestRecordBytes)};
    const auto reader = store.open_version(record);
    return twice_if_remote(reader->is_remote(),
                           [&] { return decode_commit(read_range(*reader, all), record.key); });
  } catch (const Error& error) {
    if (error.code() == Code::kCorrupt) {
      return Commit{
          .damage = Error(error).with_hint(
              "remove the record; the folder that it named can still be opened by itself")};
    }
    if (error.code() == Code::kNotFound || error.code() == Code::kChanged) return std::nullopt;
    throw;
  }
}

}  // namespace

Commit commit_of(const Manifest& manifest) {
  return {.folder = manifest.id,
          .step = manifest.step,
          .world_size = manifest.world_size,
          .bytes = manifest.bytes(),
          .saved_ms = manifest.saved_ms};
}

Commit decode_commit(std::string_view text, const std::string& origin) {
  const Field root = decode_document(kFormat, text, origin);
  if (!Attempt::named(root["folder"].text()))
    throw root["folder"].complaint("is not a checkpoint's");
  return {.folder = root["folder"].text(),
          .step = root["step"].integer(0, kLastStep),
          .world_size = static_cast<uint32_t>(root["world_size"].integer(1, kMostRanks)),
          .bytes = root["bytes"].integer(),
          .saved_ms = static_cast<int64_t>(root["saved_ms"].integer(0, kLastStep))};
}

Place Commits::record_of(uint64_t number) const {
  return place_ / kCommitsName / record_name(number);
}

std::map<uint64_t, ObjectInfo> Commits::records() const {
  std::map<uint64_t, ObjectInfo> found;
  for (ObjectInfo& file : place_.store->list((place_ / kCommitsName).key)) {
    const std::string name = file.key.substr(file.key.rfind('/') + 1);
    const auto number = number_in(name, "", ".json");
    if (number && *number <= kLastStep && name == record_name(*number) && !file.is_folder) {
      found[*number] = std::move(file);
    }
  }
  return found;
}

std::vector<Commit> Commits::list() {
  constexpr int kMostListings = 16;
  std::vector<Commit> commits;
  // A record that goes between the listing and the read made way for one that the listing missed.
  for (int listings = 1;; ++listings) {
    const std::map<uint64_t, ObjectInfo> listed = records();
    std::erase_if(known_, [&](const auto& known) {
      const auto found = listed.find(known.first);
      return found == listed.end() || found->second.version != known.second.first;
    });
    std::vector<uint64_t> wanted;
    for (const uint64_t number : std::views::keys(listed)) {
      if (!known_.contains(number)) wanted.push_back(number);
    }
    std::vector<std::optional<Commit>> read(wanted.size());
    parallel_for(wanted.size(), place_.is_far() ? 32 : 1,
                 [&](size_t i) { read[i] = read_record(*place_.store, listed.at(wanted[i])); });
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (const auto& commit = read[i]) known_[wanted[i]] = {listed.at(wanted[i]).version, *commit};
    }
    if (known_.size() == listed.size()) break;
    if (listings == kMostListings) {
      throw Error(Code::kChanged, "{}: lists records that cannot be opened",
                  (place_ / kCommitsName).key);
    }
  }
  for (const auto& [number, known] : known_) commits.emplace_back(known.second).number = number;
  std::set<uint64_t> steps;
  for (Commit& commit : std::views::reverse(commits)) {
    commit.is_superseded = !commit.damage && !steps.insert(commit.step).second;
  }
  return commits;
}

uint64_t Commits::add(const Manifest& manifest) {
  const Commit commit = commit_of(manifest);
  const std::string text = encode_document(kFormat, {{"folder", commit.folder},
                                                     {"step", commit.step},
                                                     {"world_size", commit.world_size},
                                                     {"bytes", commit.bytes},
                                                     {"saved_ms", commit.saved_ms}});
  for (uint64_t number = 1;; ++number) {
    if (const auto listed = records(); !listed.empty()) {
      number = std::max(number, listed.rbegin()->first + 1);
    }
    try {
      record_of(number).write(text, IfExists::kFail);
      return number;
    } catch (const Error& error) {
      if (error.code() != Code::kExists) throw;
    }
  }
}

}  // namespace headrace::checkpoint
