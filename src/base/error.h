// The one exception type of the core. Each boundary translates it once: the command into an exit
// status, the bindings into a Python class. A plain absence is an `optional`, never an Error.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace headrace {

enum class Code : std::uint8_t {
  kUsage,        // An argument or flag is wrong.
  kInvalid,      // A user's file (recipe, input, tokenizer) is wrong.
  kNotFound,     // A place holds nothing.
  kExists,       // A place is taken.
  kCorrupt,      // Stored bytes are damaged, or in a foreign format.
  kChanged,      // An object changed while it was being read.
  kState,        // A saved state does not fit the recipe or the data.
  kIo,           // The storage failed: no space, no permission, a bad disk.
  kUnsupported,  // This build or release cannot do it.
  kNeedsPython,  // Only the Python package can do it.
  kCancelled,
  kDenied,  // A key, a grant, a quota or a rule of the cluster forbids it.
};

class Error : public std::runtime_error {
 public:
  // The message names the file, the place in it and the cause.
  template <typename... Args>
  Error(Code code, fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)), code_(code) {}

  // Adds what the user can do about it.
  Error with_hint(std::string hint) && {
    hint_ = std::move(hint);
    return std::move(*this);
  }

  // Adds the errno value that a file system would give for it.
  Error with_errno(int number) && {
    errno_ = number;
    return std::move(*this);
  }

  Code code() const { return code_; }
  // 0 if none was given.
  int errno_value() const { return errno_; }
  const std::string& hint() const { return hint_; }

 private:
  Code code_;
  int errno_ = 0;
  std::string hint_;
};

// "PATH: cannot ACTION: REASON", with the code that fits `number`, an errno value.
Error system_error(int number, std::string_view action, std::string_view path);

}  // namespace headrace
