#include "net/rdma/window.h"

#include <fmt/core.h>

#include <charconv>

#include "net/http.h"

namespace headrace::rdma {

std::string Window::text() const {
  return fmt::format("{}-{}-{}-{}", key, base, bytes, percent_encode(address));
}

std::optional<Window> Window::parse(std::string_view text) {
  Window window;
  for (uint64_t* number : {&window.key, &window.base, &window.bytes}) {
    const auto [end, problem] = std::from_chars(text.begin(), text.end(), *number);
    if (problem != std::errc() || end == text.end() || *end != '-') return std::nullopt;
    text = {end + 1, text.end()};
  }
  window.address = percent_decode(text);
  if (window.bytes == 0 || window.bytes > kMostBytes || window.address.empty() ||
      window.address.size() > kLongestAddress) {
    return std::nullopt;
  }
  return window;
}

}  // namespace headrace::rdma
