#pragma once

#include <string>

namespace headrace {

// This host's, less any character that is not a visible one of ASCII.
std::string host_name();

}  // namespace headrace
