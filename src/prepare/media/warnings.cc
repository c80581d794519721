#include "prepare/media/warnings.h"

#include <fmt/format.h>

#include "base/text.h"

namespace headrace::media_index {
namespace {

constexpr size_t kMostExamples = 5;

}  // namespace

void Warnings::add(std::string_view noun, std::string_view sort, std::string example) {
  Cases& cases = sorts_[{noun, sort}];
  if (cases.count++ < kMostExamples) cases.first.push_back(std::move(example));
}

void Warnings::append_to(std::vector<std::string>& lines) const {
  for (const auto& [sort, cases] : sorts_) {
    lines.push_back(printable(fmt::format("{} {}: {}{}", counted(cases.count, sort.first),
                                          sort.second, fmt::join(cases.first, "; "),
                                          cases.count > kMostExamples ? "; ..." : "")));
  }
}

}  // namespace headrace::media_index
