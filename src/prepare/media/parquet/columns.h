// Which of a Parquet file's columns become parts, and how.
#pragma once

#include "media/sample.h"
#include "prepare/media/parquet/footer.h"
#include "prepare/media/warnings.h"

namespace headrace::parquet {

struct Leaf {
  size_t chunk = 0;  // In each row group.
  Physical type = Physical::kBytes;
  Logical logical = Logical::kNone;
  unsigned definition = 0;  // The level of a value that is there.
  bool is_repeated = false;
};

enum class Role : std::uint8_t { kKey, kBytes, kString, kNumber, kActions };

struct PartColumn {
  std::string name;
  Role role = Role::kBytes;
  Leaf leaf;
  std::optional<Leaf> path;  // Of struct<bytes, path>.
  // What its values are, unless their bytes or their paths say otherwise.
  media::PartKind kind = media::PartKind::kOther;
};

// In the file's order. It warns of those that it leaves out, and throws kUnsupported if bytes or
// strings are stored in a way that cannot be read.
std::vector<PartColumn> choose_columns(const Footer& footer, const std::string& file,
                                       media_index::Warnings& warnings);

}  // namespace headrace::parquet
