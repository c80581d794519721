#include "media/ffmpeg/library.h"

#include <dlfcn.h>
#include <iconv.h>
#include <sys/utsname.h>

#include <array>
#include <cerrno>
#include <ctime>

#include "base/checksum.h"
#include "base/error.h"
#include "media/job.h"

namespace headrace::media::ffmpeg {
namespace {

Error missing() {
  const char* cause = ::dlerror();
  return Error(Code::kUnsupported, "video and sound need FFmpeg's libraries: {}",
               cause != nullptr ? cause : "a function is missing")
      .with_hint(fmt::format("on Debian or Ubuntu, `sudo apt-get install libavformat{}`",
                             LIBAVFORMAT_VERSION_MAJOR));
}

template <typename Function>
void find(void* handle, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(handle, name));
  if (function == nullptr) throw missing();
}

// It would open files for the first clip with a date, and for the names of a transport stream's
// programmes. The converters are never closed, so that their modules stay.
void prepare_c_library() {
  ::tzset();
  static std::array<iconv_t, 19> converters;
  converters = {::iconv_open("UTF-8", "ISO6937"), ::iconv_open("UTF-8", "KSC_5601"),
                ::iconv_open("UTF-8", "GB2312")};
  for (size_t part = 1; part <= 16; ++part)
    converters[2 + part] = ::iconv_open("UTF-8", fmt::format("ISO-8859-{}", part).c_str());
}

Library load_library() {
  // It brings the other two. Kept local, it does not meet a copy that a wheel such as PyAV bundles.
  void* handle =
      ::dlopen("libavformat.so." AV_STRINGIFY(LIBAVFORMAT_VERSION_MAJOR), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) throw missing();
  Library loaded;
#define HEADRACE_FIND(name) find(handle, #name, loaded.name);
  HEADRACE_FFMPEG_FUNCTIONS(HEADRACE_FIND)
#undef HEADRACE_FIND
  loaded.av_log_set_level(AV_LOG_QUIET);
  prepare_c_library();
  return loaded;
}

}  // namespace

const Library& library() {
  static const Library loaded = load_library();
  return loaded;
}

void fail(int result, std::string_view what) {
  if (result == AVERROR(ENOMEM) || errno == ENOMEM) throw std::bad_alloc();
  // Many decoders give -1 for any fault, which would read "Operation not permitted".
  if (result == -1 || result == AVERROR_INVALIDDATA) throw Error(Code::kInvalid, "{}", what);
  if (result == AVERROR_PATCHWELCOME)
    throw Error(Code::kInvalid, "{}, or uses a feature that FFmpeg lacks", what);
  std::array<char, AV_ERROR_MAX_STRING_SIZE> cause{};
  library().av_strerror(result, cause.data(), cause.size());
  throw Error(Code::kInvalid, "{}: {}", what, cause.data());
}

std::string identity(Kind kind) {
  const Library& av = library();
  const std::string build = fmt::format("{} {} {}", av.avcodec_version(), av.avformat_version(),
                                        av.avcodec_configuration());
  std::string id = fmt::format("transform {}, FFmpeg {}, build {}", kTransformVersion,
                               av.av_version_info(), digest_of(build).substr(0, 12));
  if (kind != Kind::kAudio) return id;
  // Decoders that work in floats add in another order with each set of instructions.
  utsname host{};
  ::uname(&host);
  return fmt::format("{}, {} {:x}", id, host.machine, av.av_get_cpu_flags());
}

}  // namespace headrace::media::ffmpeg
