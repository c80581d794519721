// Reads TOML as the JSON tree that Field checks, remembering the line of each key.
#pragma once

#include "base/json.h"

namespace headrace {

// It and the field's complaints throw kInvalid.
Field parse_toml(std::string_view text, const std::string& origin);

}  // namespace headrace
