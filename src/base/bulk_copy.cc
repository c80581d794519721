#include "base/bulk_copy.h"

// The sanitizers cannot see streaming stores.
#if defined(__SSE2__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define HEADRACE_STREAMS
#include <emmintrin.h>
#endif

namespace headrace {

void bulk_copy(char* to, const char* from, size_t bytes) {
#ifdef HEADRACE_STREAMS
  constexpr size_t kLine = 64;
  if (bytes >= 4 * kKiB) {
    size_t at = -reinterpret_cast<uintptr_t>(to) % kLine;
    std::memcpy(to, from, at);
    for (; at + kLine <= bytes; at += kLine) {
      const auto* source = reinterpret_cast<const __m128i*>(from + at);
      auto* target = reinterpret_cast<__m128i*>(to + at);
      for (size_t i = 0; i < 4; ++i) _mm_stream_si128(target + i, _mm_loadu_si128(source + i));
    }
    _mm_sfence();
    std::memcpy(to + at, from + at, bytes - at);
    return;
  }
#endif
  std::memcpy(to, from, bytes);
}

}  // namespace headrace
