#include "base/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/settings.h"
#include "base/text.h"

namespace headrace {
namespace {

// Copying and printing a value recurse, so depth is bounded before anything is built.
bool is_too_deep(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (in_string) {
      if (letter == '\\') ++i;
      in_string = letter != '"';
    } else if (letter == '"') {
      in_string = true;
    } else if (letter == '[' || letter == '{') {
      if (++depth > kDeepestJson) return true;
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
  }
  return false;
}

std::string checksum_of(const Json& object) {
  Digest digest;
  for (auto member = object.begin(); member != object.end(); ++member) {
    if (member.key() != "checksum") digest.update(dump_json(member.key()) + dump_json(*member));
  }
  return digest.hex();
}

}  // namespace

struct Field::Document {
  Json root;
  std::string origin;
  Code code;
  Lines lines;
};

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Field::Field(std::shared_ptr<const Document> document, const Json* value, std::string path)
    : document_(std::move(document)), value_(value), path_(std::move(path)) {}

Field Field::parse(std::string_view text, std::string origin, Code code) {
  if (is_too_deep(text)) throw Error(code, "{}: nested more than {} deep", origin, kDeepestJson);
  Json value;
  try {
    value = Json::parse(text);
  } catch (const Json::exception& failure) {
    const std::string_view reason = failure.what();
    throw Error(code, "{}: not JSON: {}", origin,
                printable(reason.substr(reason.find(' ') + 1, 200)));
  }
  return adopt(std::move(value), std::move(origin), code);
}

Field Field::adopt(Json value, std::string origin, Code code, Lines lines) {
  auto document = std::make_shared<const Document>(
      Document{std::move(value), std::move(origin), code, std::move(lines)});
  const Json* root = &document->root;
  return {std::move(document), root, ""};
}

Field Field::member(std::string_view key, const Json& value) const {
  return {document_, &value, fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

void Field::expect_object() const {
  if (!value_->is_object()) throw mismatch("a table of keys");
}

Field Field::operator[](std::string_view key) const {
  std::optional<Field> found = find(key);
  if (!found) throw complaint(fmt::format("lacks the key {}", quote(key)));
  return std::move(*found);
}

std::optional<Field> Field::find(std::string_view key) const {
  expect_object();
  const auto found = value_->find(key);
  if (found == value_->end() || found->is_null()) return std::nullopt;
  return member(key, *found);
}

std::vector<std::pair<std::string, Field>> Field::members() const {
  expect_object();
  std::vector<std::pair<std::string, Field>> result;
  for (auto item = value_->begin(); item != value_->end(); ++item) {
    result.emplace_back(item.key(), member(item.key(), *item));
  }
  return result;
}

std::vector<Field> Field::elements() const {
  if (!value_->is_array()) throw mismatch("a list");
  std::vector<Field> result;
  for (const Json& element : *value_) {
    result.push_back(Field(document_, &element, fmt::format("{}[{}]", path_, result.size())));
  }
  return result;
}

void Field::allow_only(std::initializer_list<std::string_view> keys) const {
  for (const auto& [key, field] : members()) {
    if (std::ranges::find(keys, key) != keys.end()) continue;
    const auto meant = closest(key, keys);
    throw field.complaint("is not a known key")
        .with_hint(meant ? fmt::format("did you mean '{}'?", *meant)
                         : fmt::format("the keys here are {}", fmt::join(keys, ", ")));
  }
}

uint64_t Field::integer(uint64_t least, uint64_t most) const {
  std::optional<uint64_t> value;
  if (value_->is_number_unsigned()) {
    value = value_->get<uint64_t>();
  } else if (value_->is_number()) {  // People write 1e5 steps.
    const auto real = value_->get<double>();
    if (value_->is_number_integer() && real >= 0) {
      value = value_->get<uint64_t>();
    } else if (real >= 0 && real <= 0x1p53 && std::floor(real) == real) {
      value = static_cast<uint64_t>(real);
    }
  }
  if (value && *value >= least && *value <= most) return *value;
  throw mismatch(most == kNever ? fmt::format("a whole number, {} or more", least)
                                : fmt::format("a whole number from {} to {}", format_count(least),
                                              format_count(most)));
}

double Field::number() const {
  if (!value_->is_number() || !std::isfinite(value_->get<double>())) throw mismatch("a number");
  return value_->get<double>();
}

bool Field::boolean() const {
  if (!value_->is_boolean()) throw mismatch("true or false");
  return value_->get<bool>();
}

const std::string& Field::text() const {
  if (!is_text()) throw mismatch("a string");
  return value_->get_ref<const std::string&>();
}

Duration Field::duration() const {
  try {
    return parse_duration("it", is_text() ? text() : dump_json(json()));
  } catch (const Error&) {
    throw mismatch("seconds, or a time such as '10m'");
  }
}

uint64_t Field::size() const {
  if (!is_text()) return integer();
  try {
    return parse_size(text());
  } catch (const Error&) {
    throw mismatch("bytes, or a size such as '2GiB'");
  }
}

bool Field::is_text() const { return value_->is_string(); }

Error Field::complaint(std::string_view problem) const {
  const auto line = document_->lines.find(path_);
  return {document_->code,
          "{}{}: {}{}",
          document_->origin,
          line == document_->lines.end() ? "" : fmt::format(":{}", line->second),
          path_.empty() ? "" : printable(path_.substr(0, 200)) + " ",
          problem};
}

Error Field::mismatch(std::string_view expected) const {
  std::string found;
  if (value_->is_string()) {
    found = "the string " + quote(value_->get_ref<const std::string&>());
  } else if (value_->is_number_float()) {
    found = fmt::format("{}", value_->get<double>());
  } else if (value_->is_structured()) {
    found = value_->is_array() ? "a list" : "a table";
  } else {
    found = dump_json(*value_);
  }
  return complaint(fmt::format("must be {}, not {}", expected, found));
}

std::string seal(Json value, int indent) {
  value["checksum"] = checksum_of(value);
  return dump_json(value, indent) + "\n";
}

void check_seal(const Field& root) {
  if (root["checksum"].text() != checksum_of(root.json())) {
    throw root.complaint("does not match its own checksum: it was edited or damaged");
  }
}

}  // namespace headrace
