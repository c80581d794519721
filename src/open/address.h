// The parts of a place as users type it.
#pragma once

#include <string>

namespace headrace {

struct Address {
  enum class Kind : unsigned char { kLocal, kS3, kWebHdfs, kDisk, kVolume };

  Kind kind = Kind::kLocal;
  std::string root;    // A URL's scheme with its bucket, volume or "host:port"; or empty.
  std::string key;     // The absolute path, or the URL less its option and any final '/'.
  std::string option;  // The value of ?profile= for S3, or of ?user= for HDFS.
};

// Nothing in a URL is an escape: "%20" is three characters of the key, as in `aws s3`.
Address parse_address(const std::string& typed);

}  // namespace headrace
