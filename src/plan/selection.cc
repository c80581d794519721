#include "plan/selection.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"

namespace headrace {
namespace {

constexpr uint64_t kDocumentsForEachGap = 1000;
constexpr uint64_t kMostDocuments = uint64_t{1} << 56U;
// With the brackets, a JSON array is a list too.
constexpr std::string_view kSeparators = " \t\r,[]";

std::optional<uint64_t> number_in(std::string_view word) {
  uint64_t number = 0;
  const auto [end, problem] = std::from_chars(word.begin(), word.end(), number);
  if (problem != std::errc() || end != word.end() || number >= kMostDocuments) return std::nullopt;
  return number;
}

std::optional<Interval> run_in(std::string_view word) {
  const size_t dash = word.find('-');
  const auto first = number_in(word.substr(0, dash));
  const auto last = dash == std::string_view::npos ? first : number_in(word.substr(dash + 1));
  if (!first || !last || *last < *first) return std::nullopt;
  return Interval{*first, *last + 1};
}

std::string_view take_until(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

}  // namespace

std::vector<Interval> joined(std::vector<Interval> intervals) {
  std::ranges::sort(intervals, {}, &Interval::begin);
  std::vector<Interval> result;
  for (const Interval& interval : intervals) {
    if (!result.empty() && interval.begin <= result.back().end) {
      result.back().end = std::max(result.back().end, interval.end);
    } else if (interval.size() > 0) {
      result.push_back(interval);
    }
  }
  return result;
}

DocumentList::DocumentList(std::vector<Interval> runs)
    : runs_(std::make_shared<const std::vector<Interval>>(joined(std::move(runs)))) {
  for (const Interval& run : *runs_) {
    size_ += run.size();
    key_ = mix(mix(key_, run.begin), run.end);
  }
}

DocumentList DocumentList::parse(std::string_view text, const std::string& origin) {
  if (has_wide_bom(text)) {
    throw Error(Code::kInvalid, "{}: is UTF-16 or UTF-32", origin).with_hint("save it as UTF-8");
  }
  text = without_bom(text);
  const std::string_view line_end = text.find('\n') == std::string_view::npos ? "\r" : "\n";
  std::vector<Interval> runs;
  for (uint64_t number = 1; !text.empty(); ++number) {
    std::string_view line = take_until(text, line_end);
    line = line.substr(0, line.find('#'));
    while (!line.empty()) {
      const std::string_view word = take_until(line, kSeparators);
      if (word.empty()) continue;
      const std::optional<Interval> run = run_in(word);
      if (!run) {
        throw Error(Code::kInvalid, "{}:{}: {} is not a document's number, or a range like 10-19",
                    origin, number, quote(word));
      }
      runs.push_back(*run);
    }
  }
  return DocumentList(std::move(runs));
}

bool DocumentList::contains(uint64_t document) const {
  const auto found = std::ranges::upper_bound(*runs_, document, {}, &Interval::end);
  return found != runs_->end() && found->contains(document);
}

bool Filter::keeps(uint64_t document, uint64_t length) const {
  return min_length <= length && length <= max_length &&
         (!include || include->contains(document)) && (!exclude || !exclude->contains(document));
}

bool Selection::needs_count(uint64_t documents) const {
  return needs_lengths() || filter.include ||
         (filter.exclude && filter.exclude->size() > documents / kDocumentsForEachGap);
}

uint64_t Selection::key() const {
  if (*this == Selection()) return 0;
  uint64_t key = mix(mix(mix(filter.min_length, filter.max_length), long_from), long_weight);
  key = mix(key, filter.include ? filter.include->key() + 1 : 0);
  return mix(key, filter.exclude ? filter.exclude->key() + 1 : 0);
}

}  // namespace headrace
