#include "prepare/media/raw_sample.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace headrace::media_index {

void RawSample::add(media::Part part, Location location, Content content) {
  if (contents.size() == kMostParts) {
    throw Error(Code::kInvalid, "{}: its sample has more than {} parts", origin(0),
                format_count(kMostParts));
  }
  entry.sample.parts.push_back(std::move(part));
  entry.locations.push_back(std::move(location));
  contents.push_back(std::move(content));
}

void RawSample::add_file(std::string_view extensions, Location location, Content content) {
  media::Part part{.name = lower_case(extensions), .bytes = location.range.size()};
  if (part.name != extensions) location.spelling = extensions;
  content.declared = kind_by_name(part.name);
  add(std::move(part), std::move(location), std::move(content));
}

void RawSample::check_files(Warnings& warnings) const {
  constexpr size_t kMostUsualItems = 8;
  // As are cat.0.jpg, cat.1.jpg and so on.
  const bool are_numbered =
      contents.size() > kMostUsualItems &&
      std::ranges::all_of(entry.sample.parts, [](const media::Part& part) {
        return is_media(kind_by_name(part.name)) && part.name.find_first_of("0123456789") == 0;
      });
  std::set<std::string_view> names;
  for (size_t i = 0; i < contents.size(); ++i) {
    const std::string& name = entry.sample.parts[i].name;
    if (!names.insert(name).second) {
      throw Error(Code::kInvalid, "{}: the sample {} already has the field {}", origin(i),
                  quote(entry.sample.key), quote(name))
          .with_hint("a sample is the files whose names agree up to the first dot");
    }
    // Fields such as "left.jpg" and "page1.txt" are meant.
    const bool is_plain =
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-.") == std::string::npos;
    if (name.find('.') == std::string::npos || (is_plain && contents.size() > 1 && !are_numbered))
      continue;
    warnings.add("name", "with a dot before the extension, where the key ends and the field starts",
                 fmt::format("{} has the key {} and the field {}", origin(i),
                             quote(entry.sample.key), quote(name)));
  }
}

void warn_of_no_field(Warnings& warnings, std::string origin) {
  warnings.add("file", "passed over, for want of an extension to name a field", std::move(origin));
}

}  // namespace headrace::media_index
