// The little that is read from H.264 and HEVC here, since FFmpeg does not tell it.
#pragma once

#include <optional>

#include "media/ffmpeg/library.h"

namespace headrace::media::ffmpeg {

// Whether the decoder may be told to skip this picture if it is marked as no reference.
bool may_skip(const AVCodecParameters& codec, const AVPacket& packet);

// Whether this is a keyframe of H.264 after which pictures may still name those before it.
bool is_open_h264_keyframe(const AVCodecParameters& codec, const AVPacket& packet);

// x264 names its version in the first packet alone, and old ones' streams decode otherwise.
std::optional<int> x264_version(const AVPacket& first);

}  // namespace headrace::media::ffmpeg
