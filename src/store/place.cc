#include "store/place.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"

namespace headrace {

Place Place::operator/(std::string_view name) const {
  if (name.starts_with('/')) return {store, std::string(name)};
  return {store, fmt::format("{}{}{}", key, key.ends_with('/') ? "" : "/", name)};
}

Place Place::parent() const {
  const size_t slash = key.rfind('/');
  if (has_scheme(key) && slash == key.find("://") + 2) return *this;
  return {store, slash == std::string::npos ? "" : key.substr(0, std::max<size_t>(slash, 1))};
}

Place Place::direct() const {
  const std::shared_ptr<Store> itself = store->direct();
  return {itself ? itself : store, key};
}

std::string_view Place::name() const { return std::string_view(key).substr(key.rfind('/') + 1); }

std::string Place::read(uint64_t most_bytes) const { return read_whole(*open(), most_bytes); }

std::string read_whole(const Reader& reader, uint64_t most_bytes) {
  const uint64_t size = reader.info().size;
  if (size > most_bytes) {
    throw Error(Code::kInvalid, "{}: is {}, and the limit for such a file is {}", reader.info().key,
                format_size(size), format_size(most_bytes));
  }
  return read_range(reader, {0, size});
}

void Place::write(std::string_view bytes, IfExists if_exists) const {
  const auto writer = create(if_exists);
  writer->append(bytes);
  writer->commit();
}

bool has_scheme(std::string_view typed) {
  const size_t end = typed.find("://");
  return end != std::string_view::npos && end > 0 &&
         std::ranges::all_of(typed.substr(0, end),
                             [](unsigned char letter) { return std::isalnum(letter) != 0; });
}

std::string read_range(const Reader& reader, Interval range) {
  std::string bytes(range.size(), '\0');
  reader.read(range.begin, bytes);
  return bytes;
}

}  // namespace headrace
