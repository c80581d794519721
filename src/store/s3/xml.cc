#include "store/s3/xml.h"

#include <fmt/core.h>

#include <pugixml.hpp>

namespace headrace::s3 {

Xml Xml::parse(std::string_view text) {
  const auto document = std::make_shared<pugi::xml_document>();
  // A key may be all spaces.
  if (!document->load_buffer(text.data(), text.size(),
                             pugi::parse_default | pugi::parse_ws_pcdata_single,
                             pugi::encoding_utf8)) {
    return {};
  }
  return {document, document->document_element().internal_object()};
}

std::string_view Xml::name() const { return pugi::xml_node(node_).name(); }

Xml Xml::child(const char* name) const {
  return {document_, pugi::xml_node(node_).child(name).internal_object()};
}

std::vector<Xml> Xml::children(const char* name) const {
  std::vector<Xml> found;
  for (const pugi::xml_node node : pugi::xml_node(node_).children(name)) {
    found.push_back({document_, node.internal_object()});
  }
  return found;
}

std::string Xml::operator[](const char* name) const {
  // A comment or a CDATA section cuts a text in parts.
  std::string text;
  for (const pugi::xml_node part : pugi::xml_node(node_).child(name).children())
    text += part.value();
  return text;
}

std::string xml_element(std::string_view name, std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '&') {
      escaped += "&amp;";
    } else if (letter == '<') {
      escaped += "&lt;";
    } else if (letter == '>') {
      escaped += "&gt;";
    } else {
      escaped += letter;
    }
  }
  return fmt::format("<{0}>{1}</{0}>", name, escaped);
}

}  // namespace headrace::s3
