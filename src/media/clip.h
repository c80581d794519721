// Video and sound, through FFmpeg. See decode.h for what all decoders promise.
#pragma once

#include "media/decode.h"

namespace headrace::media {

Probe probe_clip(const Input& input);
void decode_video(const Input& input, const Job& job, const Timeline& timeline,
                  std::span<char> out);
void decode_audio(const Input& input, const Job& job, std::span<char> out);
const std::string& clip_decoder_id(Kind kind);

}  // namespace headrace::media
