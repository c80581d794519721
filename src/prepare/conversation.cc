#include "prepare/conversation.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace headrace {
namespace {

// Templates print a tool's schema with its keys in their order.
using Value = nlohmann::ordered_json;

constexpr std::string_view kDefaultField = "text";
constexpr std::array<std::string_view, 3> kMessageFields = {"messages", "conversations",
                                                            "conversation"};
constexpr std::array<std::pair<std::string_view, std::string_view>, 10> kRoles = {{
    {"human", "user"},
    {"gpt", "assistant"},
    {"chatgpt", "assistant"},
    {"bard", "assistant"},
    {"bing", "assistant"},
    {"ai", "assistant"},
    {"bot", "assistant"},
    {"model", "assistant"},
    {"observation", "tool"},
    {"function_response", "tool"},
}};

template <typename... Args>
Error bad(fmt::format_string<Args...> format, Args&&... args) {
  return {Code::kInvalid, format, std::forward<Args>(args)...};
}

// pandas writes NaN for a missing value.
bool is_absent(const Value& value) {
  return value.is_null() ||
         (value.is_object() && value.size() == 1 && value.value("$number", Value()) == "NaN");
}

bool is_empty_text(const Value& value) {
  return value.is_string() && value.get_ref<const std::string&>().empty();
}

// In any letter case.
Value* member_of(Value& object, std::string_view name) {
  Value* found = nullptr;
  for (auto member = object.begin(); member != object.end(); ++member) {
    if (is_absent(*member)) continue;
    if (member.key() == name) return &*member;
    if (member.key().size() == name.size() && lower_case(member.key()) == lower_case(name)) {
      found = &*member;
    }
  }
  return found;
}

std::string with_odd_numbers(std::string_view json) {
  std::string result;
  for (size_t at = 0; (at = json.find(kOddNumberStart)) != std::string::npos;) {
    result += json.substr(0, at);
    json.remove_prefix(at + kOddNumberStart.size());
    const std::string_view word = json.substr(0, json.find_first_not_of("-0123456789NaInfity"));
    const bool is_number = !word.empty() && json.substr(word.size()).starts_with(kOddNumberEnd);
    result += is_number ? word : kOddNumberStart;
    if (is_number) json.remove_prefix(word.size() + kOddNumberEnd.size());
  }
  return result += json;
}

void check_content(const Value& content, bool is_tool, const std::string& where) {
  if (content.is_string() || (is_tool && !content.is_array())) return;
  if (!content.is_array()) throw bad("the content of {} is not a string or a list of parts", where);
  for (const Value& part : content) {
    const Value type = part.is_object() ? part.value("type", Value()) : Value();
    if (type.is_string() && type != "text") {
      throw bad("{} has a part of the type {}; only text is read", where,
                quote(type.get_ref<const std::string&>()));
    }
    if (!type.is_string() || !part.value("text", Value()).is_string()) {
      throw bad(R"({} has a part that is not like {{"type": "text", "text": "..."}})", where);
    }
  }
}

// As transformers does, since templates differ in the name that they read.
void alias_reasoning(Value& message) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    if (!message.contains(name)) continue;
    const Value reasoning = message[name];
    if (!message.contains("thinking")) message["thinking"] = reasoning;
    message["reasoning_content"] = reasoning;
    return;
  }
}

bool has_weight(const Value& message, const std::string& where) {
  const Value weight = message.value("weight", Value(1));
  if (weight.is_boolean()) return weight.get<bool>();
  if (weight != 0 && weight != 1) throw bad("the weight of {} is neither 0 nor 1", where);
  return weight == 1;
}

// With ShareGPT's keys renamed, and none that is null.
Value with_usual_keys(Value& given) {
  Value message = Value::object();
  for (auto member = given.begin(); member != given.end(); ++member) {
    if (is_absent(*member)) continue;
    const std::string key = lower_case(member.key());
    if (key == "role" || (key == "from" && !message.contains("role"))) {
      message["role"] = std::move(*member);
    } else if (key == "content" || (key == "value" && !message.contains("content"))) {
      message["content"] = std::move(*member);
    } else {
      message[key == "tool_calls" || key == "weight" ? key : member.key()] = std::move(*member);
    }
  }
  return message;
}

class Builder {
 public:
  explicit Builder(const StrictJson& strict) : strict_(strict) {}

  std::optional<std::string> read(Value& record, const std::string& field) {
    add_messages_of(record, field);
    if (trained_.empty()) return std::nullopt;
    Value result = {{"messages", nullptr}, {"trained", trained_}};
    for (const char* name : {"tools", "documents"}) {
      Value* list = member_of(record, name);
      if (list != nullptr && !is_empty_text(*list)) result[name] = objects_in(*list, quote(name));
    }
    if (Value* variables = member_of(record, "chat_template_kwargs")) {
      if (!decoded(*variables).is_object()) throw bad("'chat_template_kwargs' is not an object");
      result["variables"] = std::move(*variables);
    }
    result["messages"] = std::move(messages_);
    return with_odd_numbers(result.dump());
  }

 private:
  void add_messages_of(Value& record, const std::string& field) {
    const bool is_named = field != kDefaultField;
    for (const std::string_view usual : kMessageFields) {
      const std::string_view name = is_named ? field : usual;
      Value* list = member_of(record, name);
      if (list == nullptr) continue;
      add_all(*list, name, true);
      if (name != "messages") add_system(record);
      return;
    }
    Value* prompt = member_of(record, "prompt");
    Value* completion = member_of(record, "completion");
    if (is_named || prompt == nullptr || completion == nullptr) throw nothing_in(record, field);
    add_side(*prompt, "prompt", "user");
    add_side(*completion, "completion", "assistant");
    add_system(record);
  }

  static Error nothing_in(const Value& record, const std::string& field) {
    std::vector<std::string> keys;
    for (auto member = record.begin(); member != record.end() && keys.size() < 12; ++member) {
      keys.push_back(quote(member.key()) + (is_absent(*member) ? " (null)" : ""));
    }
    return bad("there is no {}; the record has [{}] (see --text-field)",
               field == kDefaultField ? "'messages', 'conversations', or 'prompt' and 'completion'"
                                      : quote(field),
               fmt::join(keys, ", "));
  }

  // Tables often hold what is nested as a string of JSON.
  Value& decoded(Value& value) const {
    if (!value.is_string()) return value;
    if (const auto json = strict_(value.get_ref<const std::string&>())) {
      if (Value parsed = Value::parse(*json, nullptr, false); parsed.is_structured()) {
        value = std::move(parsed);
      }
    }
    return value;
  }

  Value objects_in(Value& list, const std::string& what) const {
    if (!decoded(list).is_array()) throw bad("{} is not a list", what);
    for (size_t i = 0; i < list.size(); ++i) {
      if (!decoded(list[i]).is_object()) throw bad("item {} of {} is not an object", i, what);
    }
    return std::move(list);
  }

  void add_side(Value& side, std::string_view name, std::string_view role) {
    if (!side.is_string() && !side.is_array()) {
      throw bad("{} is not a string or a list of messages", quote(name));
    }
    if (side.is_string()) side = Value::array({Value{{"role", role}, {"content", side}}});
    add_all(side, name, role == "assistant");
  }

  void add_all(Value& list, std::string_view name, bool carries_loss) {
    Value all = objects_in(list, quote(name));
    for (size_t i = 0; i < all.size(); ++i) {
      const std::string where = fmt::format("message {} of {}", i, quote(name));
      Value message = checked(with_usual_keys(all[i]), where);
      if (message["role"] == "assistant" && has_weight(message, where) && carries_loss) {
        trained_.push_back(messages_.size());
      }
      messages_.push_back(std::move(message));
    }
  }

  Value checked(Value message, const std::string& where) const {
    if (!message.value("role", Value()).is_string()) throw bad("{} has no role", where);
    std::string role = lower_case(message["role"].get_ref<const std::string&>());
    role.erase(role.find_last_not_of(" \t\r\n") + 1).erase(0, role.find_first_not_of(" \t\r\n"));
    for (const auto& [spelling, usual] : kRoles) {
      if (role == spelling) role = usual;
    }
    if (role == "function_call") {
      role = "assistant";
      Value calls = calls_in(std::exchange(message["content"], ""), where);
      message["tool_calls"] = std::move(calls);
    }
    if (Value* call = member_of(message, "function_call");
        call != nullptr && !message.contains("tool_calls")) {
      Value calls = calls_in(std::move(*call), where);
      message.erase("function_call");
      message["tool_calls"] = std::move(calls);
    }
    message["role"] = role;
    bool has_calls = false;
    if (message.contains("tool_calls")) {
      Value calls = objects_in(message["tool_calls"], "the tool_calls of " + where);
      has_calls = !calls.empty();
      message["tool_calls"] = std::move(calls);
    }
    if (message.contains("content")) {
      check_content(message["content"], role == "tool" || role == "ipython", where);
    } else if (!has_calls) {
      throw bad("{} has no content", where);
    }
    alias_reasoning(message);
    return message;
  }

  // ShareGPT has a message for a call, whose text is the function's name and arguments.
  Value calls_in(Value text, const std::string& where) const {
    if (decoded(text).is_object()) text = Value::array({text});
    if (!text.is_array()) throw bad("{} is a function_call whose text is not JSON", where);
    Value calls = Value::array();
    for (const Value& function : objects_in(text, where)) {
      calls.push_back({{"type", "function"}, {"function", function}});
    }
    return calls;
  }

  void add_system(Value& record) {
    const Value* system = member_of(record, "system");
    if (system == nullptr || is_empty_text(*system) || messages_.empty()) return;
    if (messages_[0]["role"] == "system") return;
    if (!system->is_string()) throw bad("'system' is not a string");
    messages_.insert(messages_.begin(), Value{{"role", "system"}, {"content", *system}});
    for (size_t& number : trained_) ++number;
  }

  const StrictJson& strict_;
  Value messages_ = Value::array();
  std::vector<size_t> trained_;
};

}  // namespace

std::vector<std::string> conversation_fields(const std::string& field) {
  std::vector<std::string> fields = {"system", "tools", "documents", "chat_template_kwargs"};
  if (field != kDefaultField) {
    fields.push_back(field);
    return fields;
  }
  fields.insert(fields.end(), kMessageFields.begin(), kMessageFields.end());
  fields.insert(fields.end(), {std::string("prompt"), std::string("completion")});
  return fields;
}

std::optional<std::string> read_conversation(std::string_view record, const std::string& field,
                                             const StrictJson& strict) {
  Value parsed = Value::parse(record, nullptr, false);
  if (!parsed.is_object()) throw bad("the record is not a JSON object");
  return Builder(strict).read(parsed, field);
}

}  // namespace headrace
