// Hadoop's files of delegation tokens, as `hdfs fetchdt`, `hadoop dtutil` and YARN write them.
#pragma once

#include <vector>

#include "store/webhdfs/writable.h"

namespace headrace::webhdfs {

struct Token {
  std::string service;  // Such as "10.0.0.1:8020" or "ha-hdfs:main".
  std::string text;     // As a URL holds it. A secret.
};

// Those that are for HDFS, from either format. Throws kInvalid, naming `origin`.
std::vector<Token> parse_token_file(std::string_view bytes, const std::string& origin);

// In the older format, which every Hadoop reads. No two may have one service.
std::string format_token_file(const std::vector<TokenParts>& tokens);

}  // namespace headrace::webhdfs
