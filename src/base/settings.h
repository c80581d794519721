// What the environment and flags set, and the warnings that a library gives.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/interrupt.h"

namespace headrace {

// None if the variable is unset or empty.
std::optional<std::string> environment(const char* name);

// Reads "250ms", "30s", "10m", "2h", "7d", or a number of seconds. `what` names it in the
// complaint.
Duration parse_duration(std::string_view what, std::string_view text);

// "250 ms", "12.5 s", "10 min"
std::string format_duration(Duration duration);

// One line on stderr, for trouble that costs speed and so is no error.
void warn(std::string_view message);

}  // namespace headrace
