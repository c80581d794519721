#include "media/image.h"

namespace headrace::media {

bool is_image(std::string_view /*start*/) { return false; }
Probe probe_image(std::string_view /*bytes*/) { throw Error(Code::kUnsupported, "no decoder"); }
void decode_image(std::string_view /*bytes*/, const View& /*view*/, std::span<char> /*out*/) {
  throw Error(Code::kUnsupported, "no decoder");
}
const std::string& image_decoder_id() { throw Error(Code::kUnsupported, "no decoder"); }

}  // namespace headrace::media
