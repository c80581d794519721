// Markup. Text is escaped as it enters, so a log's names and messages stay text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace headrace::report {

// For an element's content or a quoted attribute. Bytes that are not UTF-8 are left to the browser.
std::string escape(std::string_view text);

// As `escape`, with `words in backticks` as code.
std::string prose(std::string_view text);

// Plain text. The first row is the head. The first `text_columns` are set left, and the rest right.
std::string table(const std::vector<std::vector<std::string>>& rows, size_t text_columns = 1);

// A whole page, which loads nothing and runs nothing.
std::string document(std::string_view title, std::string_view body);

}  // namespace headrace::report
