#include "media/clip.h"

namespace headrace::media {

Probe probe_clip(const Input& /*input*/) { throw Error(Code::kUnsupported, "no decoder"); }
void decode_video(const Input& /*input*/, const Job& /*job*/, const Timeline& /*timeline*/,
                  std::span<char> /*out*/) {
  throw Error(Code::kUnsupported, "no decoder");
}
void decode_audio(const Input& /*input*/, const Job& /*job*/, std::span<char> /*out*/) {
  throw Error(Code::kUnsupported, "no decoder");
}
const std::string& clip_decoder_id(Kind /*kind*/) { throw Error(Code::kUnsupported, "no decoder"); }

}  // namespace headrace::media
