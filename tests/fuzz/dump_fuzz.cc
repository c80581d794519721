// A dump, with its checksums made right unless it ends in '!'. What is read must be written alike.
#include "fuzz.h"
#include "volume/dump_format.h"

namespace {

using namespace headrace;
using namespace headrace::volume;

std::string recoded(std::string_view bytes) {
  DumpDecoder decoder(
      [&](std::span<char> out) {
        const size_t count = bytes.copy(out.data(), out.size());
        bytes.remove_prefix(count);
        return count;
      },
      "input");
  DumpEncoder encoder;
  std::string again = encoder.begin(decoder.header());
  while (const auto page = decoder.next()) again += encoder.page(*page);
  return again + encoder.end();
}

std::string resealed(std::string_view input) {
  constexpr size_t kHeadBytes = 8;
  std::string bytes = DumpEncoder::preamble();
  input.remove_prefix(std::min(bytes.size(), input.size()));
  for (DumpEncoder encoder; input.size() >= kHeadBytes;) {
    const std::string_view content = input.substr(kHeadBytes, load<uint32_t>(input.data()));
    bytes += encoder.frame(content);
    input.remove_prefix(kHeadBytes + content.size());
  }
  return bytes;
}

}  // namespace

void headrace::fuzz(std::string_view input) {
  const std::string once = recoded(input.ends_with('!') ? std::string(input) : resealed(input));
  try {
    require(recoded(once) == once);
  } catch (const Error&) {
    require(false);
  }
}
