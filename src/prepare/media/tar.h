// The headers of tars: ustar, with GNU's and pax's long names and sizes.
#pragma once

#include <optional>

#include "store/store.h"

namespace headrace::media_index {

inline constexpr uint64_t kTarBlockBytes = 512;

constexpr uint64_t tar_padding(uint64_t bytes) { return (0 - bytes) % kTarBlockBytes; }

struct TarMember {
  std::string name;
  Interval bytes;
};

// Reads forwards only.
class TarReader {
 public:
  explicit TarReader(std::shared_ptr<const Reader> file) : file_(std::move(file)) {}

  // The next plain file, or nothing at the end. Throws kInvalid for a tar that is compressed,
  // damaged or cut off, and for a link or a sparse file.
  std::optional<TarMember> next();

  // With the padding, so that a remote file's reads follow each other.
  std::string read(const TarMember& member) const;

 private:
  // What earlier headers say of the next.
  struct Overrides {
    std::optional<std::string> name;
    std::optional<uint64_t> bytes;
    bool is_sparse = false;
  };

  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_header(std::string_view header) const;
  TarMember take_member(std::string_view header, const Overrides& overrides);
  void apply_extended(char type, const TarMember& member, Overrides& overrides) const;
  void check_end() const;

  std::shared_ptr<const Reader> file_;
  uint64_t at_ = 0;
  std::string last_name_;
};

// All that goes before a plain file's bytes. It has no time or owner.
std::string tar_header(std::string_view name, uint64_t bytes);

}  // namespace headrace::media_index
