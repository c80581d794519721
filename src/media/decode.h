// Probes and decodes one item, on the caller's thread alone. All of it is thread-safe, opens no
// file or address, and calls `check_interrupt` many times a second.
//
// kInvalid means that the bytes are at fault, and that every host with the same `decoder_id` would
// say so for this job. Nothing else may throw it: not a lack of memory, of time or of a codec. Its
// message has the cause, and the caller adds the item's name.
#pragma once

#include "media/job.h"

namespace headrace::media {

struct Probe {
  Kind kind = Kind::kImage;
  std::string format;  // "jpeg", or for a clip its codec, as "h264".
  Facts facts;
  Timeline timeline;
};

// By its bytes, never by a name. It reads an image's header, and all of a clip's packets.
Probe probe(const Input& input);

// `out` has `job.result_bytes()`, and is aligned for its values. Only a video needs a timeline.
void decode(const Input& input, const Job& job, const Timeline& timeline, std::span<char> out);

// Equal wherever results of that kind are equal, bit for bit. It loads all that decoding needs.
// Throws kUnsupported if this build or host cannot decode the kind.
const std::string& decoder_id(Kind kind);

}  // namespace headrace::media
