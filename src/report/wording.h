// Figures as people read them.
#pragma once

#include <string>

namespace headrace::report {

// "12.5%"
std::string percent(double share);
// "1,234,567"
std::string whole_number(double count);
// "1.2M"
std::string short_number(double count);
// "1.5 GiB"
std::string byte_size(double bytes);
// "35 ms", "2.5 h"
std::string time_span(double seconds);

}  // namespace headrace::report
