// A video's size and timeline.
#pragma once

#include "media/decode.h"
#include "media/ffmpeg/video_track.h"

namespace headrace::media::ffmpeg {

// `track` has not been read. A few frames are decoded, to see that packets and frames match one for
// one; where they may not, all are. Pixels that are not square widen or narrow the stored picture.
Probe probe_video(VideoTrack& track);

}  // namespace headrace::media::ffmpeg
