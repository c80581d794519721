#include "intent/intent.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace headrace {
namespace {

constexpr std::array<std::string_view, 3> kPriorities{"background", "normal", "urgent"};
constexpr std::array<std::string_view, 3> kKinds{"files", "checkpoint", "plan"};
constexpr std::string_view kNameRule = "must be up to 64 letters, digits, '-', '_' and '.'";
constexpr size_t kLongestPlace = 4096;
constexpr size_t kLongestStart = 64;
constexpr size_t kLongestList = 32;
constexpr uint64_t kMostReaders = 1U << 24U;
constexpr uint64_t kMostReplication = 512;

template <typename Enum>
Enum read_choice(const Field& field, const std::array<std::string_view, 3>& names) {
  const auto* found = std::ranges::find(names, lower_case(field.text()));
  if (found == names.end()) {
    throw field.complaint(fmt::format("must be {}, {} or {}, not {}", names[0], names[1], names[2],
                                      quote(field.text())));
  }
  return static_cast<Enum>(found - names.begin());
}

const std::string& read_place(const Field& field) {
  const std::string& text = field.text();
  if (text.empty() || text.size() > kLongestPlace || text.find('\0') != std::string::npos)
    throw field.complaint("must have 1 to 4,096 bytes, and no NUL");
  return text;
}

const std::string& read_start(const Field& field) {
  if (read_place(field).size() > kLongestStart) throw field.complaint("may have at most 64 bytes");
  return field.text();
}

std::vector<std::string> read_list(const Field& root, std::string_view key,
                                   const std::string& (*read)(const Field&)) {
  std::vector<std::string> texts;
  const auto list = root.find(key);
  if (!list) return texts;
  for (const Field& element : list->elements()) {
    if (std::ranges::count(texts, read(element)) == 0) texts.push_back(element.text());
    if (texts.size() > kLongestList) throw list->complaint("may have at most 32 entries");
  }
  return texts;
}

uint32_t read_count(const Field& root, std::string_view key, uint64_t most) {
  const auto field = root.find(key);
  return field ? static_cast<uint32_t>(field->integer(1, most)) : 0;
}

void read_what(const Field& root, Intent& intent) {
  if (intent.kind == Intent::Kind::kPlan) {
    root.allow_only(
        {"kind", "id", "zones", "priority", "ttl", "within", "state", "end_step", "running"});
    intent.state = dump_json(root["state"].json());
    if (const auto end = root.find("end_step")) intent.end_step = end->integer();
    if (const auto running = root.find("running")) intent.is_running = running->boolean();
    return;
  }
  if (intent.kind == Intent::Kind::kCheckpoint) {
    root.allow_only({"kind", "id", "zones", "priority", "ttl", "within", "place", "include",
                     "copies", "readers", "gpus", "destination"});
    if (const auto to = root.find("destination")) intent.destination = read_place(*to);
  } else {
    root.allow_only({"kind", "id", "zones", "priority", "ttl", "within", "place", "include",
                     "copies", "readers", "gpus", "replication"});
  }
  intent.place = read_place(root["place"]);
  intent.include = read_list(root, "include", read_start);
  intent.copies = read_count(root, "copies", kMostCopies);
  intent.readers = read_count(root, "readers", kMostReaders);
  intent.gpus = read_count(root, "gpus", kMostReaders);
  intent.replication = read_count(root, "replication", kMostReplication);
  if (intent.replication > 0 && (intent.copies > 0 || intent.readers > 0))
    throw root["replication"].complaint("goes in place of copies and readers");
}

}  // namespace

std::string_view name_of(Priority priority) {
  return kPriorities.at(static_cast<size_t>(priority));
}
std::string_view name_of(Intent::Kind kind) { return kKinds.at(static_cast<size_t>(kind)); }

Priority read_priority(const Field& field) { return read_choice<Priority>(field, kPriorities); }

bool is_plain_name(std::string_view text) {
  return !text.empty() && text.size() <= 64 && text[0] != '.' &&
         std::ranges::all_of(text, [](char c) {
           return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
                  c == '-' || c == '_' || c == '.';
         });
}

const std::string& read_plain_name(const Field& field) {
  if (!is_plain_name(field.text()))
    throw field.complaint(fmt::format("{}, not {}", kNameRule, quote(field.text())));
  return field.text();
}

const std::string& check_plain_name(std::string_view what, const std::string& text) {
  if (!is_plain_name(text))
    throw Error(Code::kUsage, "{} {}, not {}", what, kNameRule, quote(text));
  return text;  // NOLINT(bugprone-return-const-ref-from-parameter): callers copy it at once.
}

Json as_json(const Intent& intent) {
  Json root = {{"kind", name_of(intent.kind)},
               {"priority", name_of(intent.priority)},
               {"ttl", seconds_of(intent.ttl)}};
  const auto set_if = [&root](bool is_set, const char* key, const auto& value) {
    if (is_set) root[key] = value;
  };
  set_if(!intent.id.empty(), "id", intent.id);
  set_if(!intent.place.empty(), "place", intent.place);
  set_if(!intent.include.empty(), "include", intent.include);
  set_if(!intent.zones.empty(), "zones", intent.zones);
  set_if(intent.copies > 0, "copies", intent.copies);
  set_if(intent.readers > 0, "readers", intent.readers);
  set_if(intent.gpus > 0, "gpus", intent.gpus);
  set_if(intent.replication > 0, "replication", intent.replication);
  set_if(intent.within.has_value(), "within", seconds_of(intent.within.value_or(Duration())));
  set_if(!intent.destination.empty(), "destination", intent.destination);
  set_if(intent.end_step != kNever, "end_step", intent.end_step);
  set_if(!intent.is_running, "running", false);
  if (!intent.state.empty()) root["state"] = Json::parse(intent.state);
  return root;
}

Intent read_intent(const Field& root) {
  Intent intent;
  if (root.find("state")) intent.kind = Intent::Kind::kPlan;
  if (const auto kind = root.find("kind")) intent.kind = read_choice<Intent::Kind>(*kind, kKinds);
  read_what(root, intent);
  if (const auto id = root.find("id")) intent.id = read_plain_name(*id);
  intent.zones = read_list(root, "zones", read_plain_name);
  if (const auto priority = root.find("priority")) intent.priority = read_priority(*priority);
  if (const auto ttl = root.find("ttl")) {
    intent.ttl = ttl->duration();
    if (intent.ttl < std::chrono::seconds(1) || intent.ttl > kLongestLease)
      throw ttl->complaint("must be from 1s to 30d");
  }
  if (const auto within = root.find("within")) intent.within = within->duration();
  return intent;
}

}  // namespace headrace
