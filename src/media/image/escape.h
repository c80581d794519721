// Carries an exception out of a C library, whose frames must not be unwound.
#pragma once

#include <csetjmp>
#include <exception>

namespace headrace::media::image {

// NOLINTBEGIN(cert-err52-cpp,modernize-avoid-setjmp-longjmp): libjpeg and libpng know no other way.
class Escape {
 public:
  // Runs `call`, which enters the library and holds nothing that has a destructor.
  template <typename Call>
  void enter(Call call) {
    if (setjmp(entry_) != 0) std::rethrow_exception(thrown_);
    call();
  }

  // Runs the body of a callback. What it throws, `enter` throws.
  template <typename Body>
  void call_back(Body body) noexcept {
    try {
      body();
      return;
    } catch (...) {
      thrown_ = std::current_exception();
    }
    std::longjmp(entry_, 1);
  }

 private:
  std::jmp_buf entry_{};
  std::exception_ptr thrown_;
};
// NOLINTEND(cert-err52-cpp,modernize-avoid-setjmp-longjmp)

}  // namespace headrace::media::image
