#include "prepare/media/actions.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "dataset/media/entry.h"

namespace headrace::media_index {
namespace {

struct TimedAction {
  media::Cue cue;
  std::vector<uint32_t> tokens;
};

// Tables write 3 as 3.0.
std::vector<uint32_t> read_tokens(const Field& list) {
  std::vector<uint32_t> tokens;
  for (const Field& element : list.elements()) {
    const double id = element.json().is_number() ? element.number() : -1;
    if (id < 0 || id > kLargestId || id != std::floor(id))
      throw element.complaint("must be a token's id, a whole number from 0 to 2^31 - 1");
    tokens.push_back(static_cast<uint32_t>(id));
  }
  return tokens;
}

uint64_t read_time(const Field& field) {
  const double time_us = field.number() * media::kSecond;
  if (time_us < 0 || time_us > media::kLongestClip)
    throw field.complaint("must be from 0 to 86,400 seconds");
  return std::llround(time_us);
}

TimedAction read_timed(const Field& field) {
  TimedAction action{.cue = {.start_us = read_time(field["start"])},
                     .tokens = read_tokens(field["tokens"])};
  const std::optional<Field> end = field.find("end");
  action.cue.end_us = end ? read_time(*end) : action.cue.start_us;
  if (action.cue.end_us < action.cue.start_us) throw field.complaint("ends before it starts");
  action.cue.tokens = static_cast<uint32_t>(action.tokens.size());
  return action;
}

}  // namespace

bool starts_array(std::string_view text) {
  text = without_bom(text);
  return text.substr(std::min(text.find_first_not_of(" \t\r\n"), text.size())).starts_with('[');
}

Actions read_actions(std::string_view text) {
  const Field root = Field::parse(without_bom(text), "the actions", Code::kInvalid);
  const Json& value = root.json();
  if (!value.is_array() || value.empty() || !value.front().is_object())
    return {.tokens = read_tokens(root)};
  std::multimap<uint64_t, TimedAction> by_start;
  for (const Field& element : root.elements()) {
    const TimedAction one = read_timed(element);
    by_start.emplace(one.cue.start_us, one);
  }
  Actions actions;
  for (const auto& [start_us, one] : by_start) {
    actions.cues.push_back(one.cue);
    actions.tokens.insert(actions.tokens.end(), one.tokens.begin(), one.tokens.end());
  }
  return actions;
}

}  // namespace headrace::media_index
