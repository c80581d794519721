// JPEG, PNG and WebP. See decode.h for what all decoders promise.
#pragma once

#include "media/decode.h"

namespace headrace::media {

// `start` is the first 16 bytes or more, or all if there are fewer.
bool is_image(std::string_view start);

Probe probe_image(std::string_view bytes);
void decode_image(std::string_view bytes, const View& view, std::span<char> out);
const std::string& image_decoder_id();

}  // namespace headrace::media
