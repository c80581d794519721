// Checked reading of JSON, for manifests, recipes and states. Every complaint names the file, the
// field and the cause. Include <nlohmann/json.hpp> only where JSON is built.
#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/integers.h"
#include "base/interrupt.h"

namespace headrace {

using Json = nlohmann::json;

inline constexpr int kDeepestJson = 64;

// Bytes that are not UTF-8, as in some file names, become U+FFFD.
std::string dump_json(const Json& value, int indent = -1);

// A value in a parsed document, which it keeps alive.
class Field {
 public:
  // The line of each field, by its dotted path, where the original text is not JSON.
  using Lines = std::map<std::string, uint32_t>;

  // Complaints start with `origin` and carry `code`.
  static Field parse(std::string_view text, std::string origin, Code code);
  static Field adopt(Json value, std::string origin, Code code, Lines lines = {});

  // An object's member. `find` gives nothing for one that is absent or null.
  Field operator[](std::string_view key) const;
  std::optional<Field> find(std::string_view key) const;
  std::vector<std::pair<std::string, Field>> members() const;
  std::vector<Field> elements() const;

  // Refuses any other member, and suggests the one that was meant.
  void allow_only(std::initializer_list<std::string_view> keys) const;

  uint64_t integer(uint64_t least = 0, uint64_t most = kNever) const;
  double number() const;
  bool boolean() const;
  const std::string& text() const;
  // A number, or text such as "2h" or "1.5GiB".
  Duration duration() const;
  uint64_t size() const;
  bool is_text() const;
  const Json& json() const { return *value_; }

  // "ORIGIN:LINE: PATH PROBLEM"
  Error complaint(std::string_view problem) const;

 private:
  struct Document;

  Field(std::shared_ptr<const Document> document, const Json* value, std::string path);
  Field member(std::string_view key, const Json& value) const;
  Error mismatch(std::string_view expected) const;
  void expect_object() const;

  std::shared_ptr<const Document> document_;
  const Json* value_;
  std::string path_;
};

// JSON with a "checksum" member over its values, which survives reformatting. With an `indent` of
// -1 it is one line.
std::string seal(Json value, int indent = 1);
void check_seal(const Field& root);

}  // namespace headrace
