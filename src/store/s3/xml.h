// The little XML that AWS's protocols need.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace pugi {
class xml_document;      // NOLINT(readability-identifier-naming)
struct xml_node_struct;  // NOLINT(readability-identifier-naming)
}  // namespace pugi

namespace headrace::s3 {

// An element of a parsed document, which it keeps alive. One that is absent has no name or text.
class Xml {
 public:
  Xml() = default;
  // The root. It is absent unless the whole text is well formed.
  static Xml parse(std::string_view text);

  std::string_view name() const;
  Xml child(const char* name) const;
  std::vector<Xml> children(const char* name) const;
  // The text of a child.
  std::string operator[](const char* name) const;

 private:
  Xml(std::shared_ptr<const pugi::xml_document> document, pugi::xml_node_struct* node)
      : document_(std::move(document)), node_(node) {}

  std::shared_ptr<const pugi::xml_document> document_;
  pugi::xml_node_struct* node_ = nullptr;
};

// "<name>text</name>", escaped.
std::string xml_element(std::string_view name, std::string_view text);

}  // namespace headrace::s3
