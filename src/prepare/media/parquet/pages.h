// Reads one column chunk's pages, and says what reading any of their bytes again will take.
#pragma once

#include "dataset/media/entry.h"
#include "prepare/media/parquet/footer.h"

namespace headrace::parquet {

// By the format's own numbers.
inline constexpr uint64_t kPlain = 0;
inline constexpr uint64_t kOldDictionary = 2;
inline constexpr uint64_t kRunLength = 3;
inline constexpr uint64_t kDictionary = 8;

// The name of a compression or an encoding that cannot be read, or nothing.
std::string_view unsupported_in(const ColumnChunk& chunk);

class Page {
 public:
  enum class Type : std::uint8_t { kData, kIndex, kDictionaryValues, kDataV2 };

  struct Header {
    Type type = Type::kData;
    uint64_t unpacked_bytes = 0;
    uint64_t stored_bytes = 0;
    std::optional<uint32_t> crc32;
    uint64_t values = 0;
    uint64_t encoding = kPlain;
    uint64_t repetition_encoding = kRunLength;
    uint64_t definition_encoding = kRunLength;
    // Of version 2, whose levels come first and are not compressed.
    uint64_t repetition_bytes = 0;
    uint64_t definition_bytes = 0;
    bool is_compressed = true;
  };

  // `stored` lies at `offset` in the file. Throws kInvalid, starting with `origin`.
  Page(const Header& header, std::string stored, uint64_t offset, media_index::Codec codec,
       std::string_view origin);

  const Header& header() const { return header_; }
  std::string_view levels() const { return levels_; }
  // All else, unpacked.
  std::string_view body() const { return body_; }

  // `value` is part of the body.
  media_index::Location locate(std::string_view value) const;

 private:
  // Where decompression can start or stop.
  struct Cut {
    uint64_t stored = 0;  // In the file.
    uint64_t unpacked = 0;
  };

  void cut_snappy(std::string_view packed, std::string_view origin);

  Header header_;
  media_index::Codec codec_;
  std::string levels_;
  std::string body_;
  std::vector<Cut> cuts_;  // With both ends.
};

class PageReader {
 public:
  // It keeps the references.
  PageReader(const Reader& file, const ColumnChunk& chunk, const std::string& origin);

  // Throws kInvalid if there is none.
  std::unique_ptr<const Page> next();

 private:
  Page::Header read_header();
  // At least so many of the unread bytes, or all that are left.
  std::string_view peek(uint64_t bytes);

  const Reader& file_;
  const std::string& origin_;
  media_index::Codec codec_;
  Interval unread_;
  std::string buffer_;
  size_t used_ = 0;
};

}  // namespace headrace::parquet
