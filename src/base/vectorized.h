// Lets one binary run a hot loop with AVX2 where the processor has it.
#pragma once

namespace headrace {

#ifdef __x86_64__
template <typename Loop>
[[gnu::target("avx2"), gnu::flatten]] void run_with_avx2(Loop loop) {
  loop();
}
#endif

// `loop` is compiled twice, and should capture by value.
template <typename Loop>
void vectorized(Loop loop) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    run_with_avx2(loop);
    return;
  }
#endif
  loop();
}

}  // namespace headrace
