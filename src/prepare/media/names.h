// What a file's name, or its first bytes, say of it.
#pragma once

#include <optional>

#include "media/sample.h"

namespace headrace::media_index {

// WebDataset's rule: the key ends at the first dot after the last slash.
struct MemberName {
  std::string_view key;
  std::string_view extensions;
};
// Nothing for a name that has no dot, or nothing before or after it.
std::optional<MemberName> split_name(std::string_view path);

// What follows the last dot, or all, in lower case.
std::string last_extension(std::string_view name);

// By that. It never gives kActions, which depends on the content.
media::PartKind kind_by_name(std::string_view name);

// By the words in a column's name, as "image" or "audio_bytes". kOther if they say nothing.
media::PartKind media_kind_in(std::string_view column);

bool names_actions(std::string_view name);
bool names_tar(std::string_view name);
bool names_parquet(std::string_view name);

struct Signature {
  media::PartKind kind = media::PartKind::kOther;  // The likelier, if the format holds either.
  std::string_view extension;
  bool is_sure = true;  // Or else other bytes often start so.
};
// `start` is the first 16 bytes, or all if there are fewer.
std::optional<Signature> signature_of(std::string_view start);

// "page2" comes before "page10". Only equal texts are equivalent.
bool naturally_less(std::string_view left, std::string_view right);

}  // namespace headrace::media_index
