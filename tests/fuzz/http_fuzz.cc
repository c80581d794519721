// Any bytes, as what a client sends to the server. The first says how the rest is cut into reads,
// which must not change the requests that are found.
#include "fuzz.h"
#include "net/request_reader.h"

namespace headrace {
namespace {

constexpr uint64_t kMostBodyBytes = 300;

std::string text_of(const Incoming& request) {
  require(is_token(request.method) && !has_line_break(request.target));
  require(request.body.size() <= kMostBodyBytes);
  if (request.headers.contains("content-length")) {
    require(!request.headers.contains("transfer-encoding"));
    require(std::stoull(request.headers.at("content-length")) == request.body.size());
  }
  std::string text = request.method + " " + request.target + "\n";
  for (const auto& [name, value] : request.headers) {
    require(is_token(name) && !has_line_break(value));
    text += fmt::format("{}: {}\n", name, value);
  }
  return text + "\n" + request.body;
}

std::vector<std::string> requests_in(std::string_view bytes, uint64_t read_bytes) {
  RequestReader reader({.most_header_bytes = 512, .most_body_bytes = kMostBodyBytes});
  const auto receive = [&] {
    const std::string_view piece = bytes.substr(0, std::min(read_bytes, reader.wanted()));
    reader.add(piece);
    bytes.remove_prefix(piece.size());
    return !piece.empty();
  };
  std::vector<std::string> requests;
  try {
    for (;;) {
      while (!reader.read_head()) {
        if (!receive()) return requests;
      }
      while (reader.has_body() && !reader.read_body()) {
        if (!receive()) return requests;
      }
      requests.push_back(text_of(reader.take()));
    }
  } catch (const Refusal& refusal) {
    require(refusal.status() >= 400 && !has_line_break(refusal.what()));
  }
  return requests;
}

}  // namespace

void fuzz(std::string_view input) {
  if (input.empty()) return;
  const uint64_t read_bytes = 1 + static_cast<uint8_t>(input.front()) % 32;
  input.remove_prefix(1);
  require(requests_in(input, read_bytes) == requests_in(input, kNever));
}

}  // namespace headrace
