// The XML of answers, which is well formed whatever bytes go into it.
#pragma once

#include <concepts>

#include "frontend/gateway/text.h"
#include "net/http_server.h"
#include "store/s3/xml.h"

namespace headrace::s3_gateway {

using gateway::is_utf8;

// Whether XML can carry it: it is UTF-8, with no control character but tabs and line ends.
bool is_xml_text(std::string_view text);

// "2013-05-24T00:00:00.000Z" and "Fri, 24 May 2013 00:00:00 GMT". Both drop fractions of a second,
// so that a listing and a HEAD agree.
std::string iso_date(int64_t seconds);
std::string http_date(int64_t seconds);

// The one owner of all buckets and objects. Access goes by grants, and not by ownership.
inline constexpr std::string_view kOwner = "headrace";

class Document {
 public:
  // Names are literals.
  explicit Document(std::string_view root, bool has_namespace = true);

  // What XML cannot carry becomes U+FFFD.
  Document& add(std::string_view name, std::string_view text);
  Document& add(std::string_view name, std::integral auto number) {
    if constexpr (std::is_same_v<decltype(number), bool>) {
      return add(name, number ? "true" : "false");
    } else {
      return add(name, std::to_string(number));
    }
  }
  Document& add_text(std::string_view text);
  Document& add_unless_empty(std::string_view name, std::string_view text) {
    return text.empty() ? *this : add(name, text);
  }
  Document& add_owner(std::string_view name = "Owner", std::string_view attributes = "");

  Document& open(std::string_view name, std::string_view attributes = "");
  Document& close();

  // Closes what is open.
  Reply reply(int status = 200);

 private:
  std::string text_;
  std::vector<std::string_view> open_;
};

// Throws a Fault unless it is well formed, and has that root.
s3::Xml parse_document(std::string_view text, std::string_view root);

}  // namespace headrace::s3_gateway
