// FFmpeg's functions, loaded at first use. Linking them would make every command load over a
// hundred libraries, and fail to start without them.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/cpu.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
}

#include <memory>
#include <new>
#include <string>

#include "media/facts.h"

#define HEADRACE_FFMPEG_FUNCTIONS(EACH) \
  EACH(av_frame_alloc)                  \
  EACH(av_frame_clone)                  \
  EACH(av_frame_free)                   \
  EACH(av_free)                         \
  EACH(av_get_cpu_flags)                \
  EACH(av_get_packed_sample_fmt)        \
  EACH(av_log_set_level)                \
  EACH(av_malloc)                       \
  EACH(av_opt_set_int)                  \
  EACH(av_packet_alloc)                 \
  EACH(av_packet_free)                  \
  EACH(av_packet_get_side_data)         \
  EACH(av_packet_unref)                 \
  EACH(av_pix_fmt_desc_get)             \
  EACH(av_probe_input_buffer2)          \
  EACH(av_read_frame)                   \
  EACH(av_read_image_line2)             \
  EACH(av_seek_frame)                   \
  EACH(av_strerror)                     \
  EACH(av_version_info)                 \
  EACH(avcodec_alloc_context3)          \
  EACH(avcodec_configuration)           \
  EACH(avcodec_descriptor_get)          \
  EACH(avcodec_find_decoder)            \
  EACH(avcodec_flush_buffers)           \
  EACH(avcodec_free_context)            \
  EACH(avcodec_get_name)                \
  EACH(avcodec_open2)                   \
  EACH(avcodec_parameters_to_context)   \
  EACH(avcodec_receive_frame)           \
  EACH(avcodec_send_packet)             \
  EACH(avcodec_version)                 \
  EACH(avformat_alloc_context)          \
  EACH(avformat_close_input)            \
  EACH(avformat_open_input)             \
  EACH(avformat_version)                \
  EACH(avio_alloc_context)              \
  EACH(avio_context_free)

namespace headrace::media::ffmpeg {

struct Library {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define HEADRACE_DECLARE(name) decltype(&::name) name = nullptr;
  HEADRACE_FFMPEG_FUNCTIONS(HEADRACE_DECLARE)
#undef HEADRACE_DECLARE
};

// Throws kUnsupported if this host lacks the major version that the build saw.
const Library& library();

struct Release {
  void operator()(AVCodecContext* context) const { library().avcodec_free_context(&context); }
  void operator()(AVFormatContext* context) const { library().avformat_close_input(&context); }
  void operator()(AVFrame* frame) const { library().av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { library().av_packet_free(&packet); }
  void operator()(AVIOContext* context) const {
    library().av_free(context->buffer);
    library().avio_context_free(&context);
  }
};

template <typename T>
using Owned = std::unique_ptr<T, Release>;

template <typename T>
Owned<T> own(T* allocated) {
  if (allocated == nullptr) throw std::bad_alloc();
  return Owned<T>(allocated);
}

// Throws kInvalid, as "WHAT: CAUSE", or std::bad_alloc. FFmpeg often blames the data for a failed
// allocation, so `errno` must have been cleared before the call that gave `result`.
[[noreturn]] void fail(int result, std::string_view what);

std::string identity(Kind kind);

}  // namespace headrace::media::ffmpeg
