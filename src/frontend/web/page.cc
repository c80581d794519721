#include "frontend/web/page.h"

#include <fmt/format.h>

#include "frontend/web/assets.h"
#include "store/s3/encoding.h"

namespace headrace::web {
namespace {

std::string document() {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Headrace</title><style>{}</style></head>
<body>
{}<script type="module">{}</script></body></html>
)",
                     page_style, page_markup, page_script);
}

// With no trusted types, the script could not turn text into markup if it tried.
std::string policy() {
  return fmt::format(
      "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src 'self'; "
      "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
      "require-trusted-types-for 'script'; trusted-types 'none'",
      s3::to_base64(s3::sha256(page_script)), s3::to_base64(s3::sha256(page_style)));
}

}  // namespace

Reply page() {
  static const auto text = std::make_shared<const std::string>(document());
  static const std::string allowed = policy();
  // Anyone may ask for it, so all connections share one copy.
  return {.headers = {{"content-type", "text/html; charset=utf-8"},
                      {"content-security-policy", allowed},
                      {"x-content-type-options", "nosniff"},
                      {"referrer-policy", "no-referrer"},
                      {"cache-control", "no-store"}},
          .rest_bytes = text->size(),
          .write_rest = [](const std::function<void(ReplyPiece)>& give) {
            give({.bytes = *text, .file = {.owner = text}});
          }};
}

}  // namespace headrace::web
