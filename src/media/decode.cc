#include "media/decode.h"

#include <algorithm>

#include "base/text.h"
#include "media/clip.h"
#include "media/image.h"

namespace headrace::media {
namespace {

std::string_view start_of(const Input& input, uint64_t bytes, std::string& scratch) {
  if (!input.read) return input.whole.substr(0, bytes);
  scratch.resize(std::min(bytes, input.size));
  input.read(0, scratch);
  return scratch;
}

std::string_view whole_image(const Input& input, std::string& scratch) {
  if (input.size > kLargestImageBytes) {
    throw Error(Code::kInvalid, "it is {}, and the limit for an image is {}",
                format_size(input.size), format_size(kLargestImageBytes));
  }
  return start_of(input, input.size, scratch);
}

}  // namespace

Probe probe(const Input& input) {
  if (input.size == 0) throw Error(Code::kInvalid, "it is empty");
  std::string scratch;
  if (!is_image(start_of(input, 16, scratch))) return probe_clip(input);
  return probe_image(whole_image(input, scratch));
}

void decode(const Input& input, const Job& job, const Timeline& timeline, std::span<char> out) {
  if (job.kind == Kind::kImage) {
    std::string scratch;
    decode_image(whole_image(input, scratch), job.view, out);
  } else if (job.kind == Kind::kVideo) {
    decode_video(input, job, timeline, out);
  } else {
    decode_audio(input, job, out);
  }
}

const std::string& decoder_id(Kind kind) {
  return kind == Kind::kImage ? image_decoder_id() : clip_decoder_id(kind);
}

}  // namespace headrace::media
