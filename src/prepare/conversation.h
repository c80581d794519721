// Reads the spellings of a conversation into the one that chat templates take.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

// Stands around a number that Python reads and JSON parsers do not, such as NaN.
inline constexpr std::string_view kOddNumberStart = R"({"$number":")";
inline constexpr std::string_view kOddNumberEnd = R"("})";

// Gives a text back as strict JSON of bounded depth, or nothing if it is not JSON.
using StrictJson = std::function<std::optional<std::string>(std::string_view text)>;

// The fields of a record that may be part of its conversation. `field` is --text-field.
std::vector<std::string> conversation_fields(const std::string& field);

// `record` is a JSON object, in strict JSON. The result is one with "messages", in "trained" the
// numbers of those that carry loss, and perhaps "tools", "documents" and the template's
// "variables"; or nothing if no message carries loss. Throws kInvalid, with the cause alone.
std::optional<std::string> read_conversation(std::string_view record, const std::string& field,
                                             const StrictJson& strict);

}  // namespace headrace
