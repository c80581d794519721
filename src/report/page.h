// The report as one HTML page: the diagnosis, the four levels, and the method.
#pragma once

#include "report/diagnosis.h"

namespace headrace::report {

std::string page_of(std::string_view place, const Summary& summary,
                    const std::vector<Check>& diagnosis);

}  // namespace headrace::report
