// Applies a View to a picture as its rows arrive, holding only those that one output row needs.
#pragma once

#include "media/image/blend.h"
#include "media/image/picture.h"

namespace headrace::media::image {

// The view is of the upright picture. `out` has the bytes of its window.
void resample(Picture& picture, const View& view, std::span<char> out,
              Instructions instructions = Instructions::kFastest);

}  // namespace headrace::media::image
