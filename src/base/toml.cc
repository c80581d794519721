#include "base/toml.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/toml_library.h"

namespace headrace {
namespace {

constexpr int kDeepestTable = 16;
// The library recurses on the parts of a dotted key, and a key is on one line.
constexpr std::ptrdiff_t kMostKeyParts = 256;

void refuse_long_keys(std::string_view text, const std::string& origin) {
  size_t line = 1;
  std::ptrdiff_t dots = 0;
  char open_quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '\n') {
      ++line;
      dots = 0;
      open_quote = 0;
    } else if (open_quote != 0) {
      if (letter == '\\' && open_quote == '"' && !text.substr(i + 1).starts_with('\n')) ++i;
      if (letter == open_quote) open_quote = 0;
      if (letter == '.') ++dots;
    } else if (letter == '"' || letter == '\'') {
      open_quote = letter;
    } else if (letter == '=') {
      dots = 0;
    } else if (letter == '.') {
      ++dots;
    }
    if (dots > kMostKeyParts) {
      throw Error(Code::kInvalid, "{}:{}: more than {} dots in one key or value", origin, line,
                  kMostKeyParts);
    }
  }
}

class Converter {
 public:
  explicit Converter(std::string origin) : origin_(std::move(origin)) {}

  // NOLINTNEXTLINE(misc-no-recursion): bounded by kDeepestTable.
  Json convert(const toml::node& node, const std::string& path, int depth) {
    const uint32_t line = node.source().begin.line;
    if (depth > kDeepestTable) {
      throw Error(Code::kInvalid, "{}:{}: nested more than {} deep", origin_, line, kDeepestTable);
    }
    if (depth > 0 && line > 0) lines_[path] = line;
    if (const auto* table = node.as_table()) {
      Json object = Json::object();
      for (const auto& [key, value] : *table) {
        const std::string name(key.str());
        object[name] =
            convert(value, path.empty() ? name : fmt::format("{}.{}", path, name), depth + 1);
      }
      return object;
    }
    if (const auto* array = node.as_array()) {
      Json list = Json::array();
      for (const toml::node& value : *array) {
        list.push_back(convert(value, fmt::format("{}[{}]", path, list.size()), depth + 1));
      }
      return list;
    }
    if (const auto* value = node.as_string()) return value->get();
    if (const auto* value = node.as_integer()) return value->get();
    if (const auto* value = node.as_floating_point()) return value->get();
    if (const auto* value = node.as_boolean()) return value->get();
    throw Error(Code::kInvalid, "{}:{}: {} is a date or a time, which no key takes", origin_, line,
                printable(path));
  }

  Field::Lines take_lines() { return std::move(lines_); }

 private:
  std::string origin_;
  Field::Lines lines_;
};

}  // namespace

Field parse_toml(std::string_view text, const std::string& origin) {
  if (has_wide_bom(text)) {
    throw Error(Code::kInvalid, "{}: is UTF-16 or UTF-32", origin).with_hint("save it as UTF-8");
  }
  refuse_long_keys(text, origin);
  toml::table table;
  try {
    table = toml::parse(without_bom(text));
  } catch (const toml::parse_error& failure) {
    throw Error(Code::kInvalid, "{}:{}: not TOML: {}", origin, failure.source().begin.line,
                printable(failure.description()));
  }
  Converter converter(origin);
  Json root = converter.convert(table, "", 0);
  return Field::adopt(std::move(root), origin, Code::kInvalid, converter.take_lines());
}

}  // namespace headrace
