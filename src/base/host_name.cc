#include "base/host_name.h"

#include <unistd.h>

#include <array>

namespace headrace {

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  std::string host = name.data();
  std::erase_if(host, [](unsigned char c) { return c <= ' ' || c > '~'; });
  return host;
}

}  // namespace headrace
