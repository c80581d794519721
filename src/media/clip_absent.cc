// Takes the place of clip.cc in a build without FFmpeg.
#include "media/clip.h"

namespace headrace::media {
namespace {

Error absent() {
  return Error(Code::kUnsupported, "this build has no FFmpeg, which video and sound need")
      .with_hint(
          "install FFmpeg 5.1 or later (on Debian or Ubuntu, `sudo apt-get install "
          "libavformat-dev`), and build again");
}

}  // namespace

Probe probe_clip(const Input&) { throw absent(); }
void decode_video(const Input&, const Job&, const Timeline&, std::span<char>) { throw absent(); }
void decode_audio(const Input&, const Job&, std::span<char>) { throw absent(); }
const std::string& clip_decoder_id(Kind) { throw absent(); }

}  // namespace headrace::media
