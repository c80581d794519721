// What is wrong with a run, in a troubleshooter's order. docs/monitoring.md has the thresholds.
#pragma once

#include "report/summary.h"

namespace headrace::report {

struct Fault {
  std::string subject;  // The source, file, rank, host or server. Empty for the whole run.
  std::string problem;
  std::string advice;
};

struct Check {
  std::string name;
  std::string question;
  std::string answer;
  std::vector<Fault> faults;
};

std::vector<Check> diagnose(const Summary& summary);

}  // namespace headrace::report
