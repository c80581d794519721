#include "cli/volume_target.h"

#include <nlohmann/json.hpp>

#include "base/settings.h"

namespace headrace {

VolumeTarget::VolumeTarget(std::string_view typed) {
  if (constexpr std::string_view kScheme = "headrace://"; lower_case(typed).starts_with(kScheme))
    typed.remove_prefix(kScheme.size());
  name = typed.substr(0, typed.find('/'));
  path = typed.substr(std::min(typed.find_first_not_of('/', name.size()), typed.size()));
}

std::string volume_name_of(std::string_view typed) {
  const VolumeTarget target(typed);
  if (!target.path.empty())
    throw Error(Code::kUsage, "{}: this command takes a whole volume, not a path", quote(typed));
  return target.name;
}

volume::Catalog catalog_of(const Context& context) {
  return volume::Catalog(db::catalog_or_default(context.catalog));
}

volume::Volume open_volume(const Context& context, const std::string& name) {
  return {catalog_of(context), name, context.opener};
}

std::optional<std::string> value_of(const ClusterArguments& arguments, const std::string& flag) {
  const auto found = arguments.values.find(flag);
  return found == arguments.values.end() ? std::nullopt : std::optional(found->second);
}

std::string format_trash_time(Duration time) {
  const auto hours = std::chrono::duration_cast<std::chrono::hours>(time);
  if (hours != time || hours.count() == 0) return format_duration(time);
  return hours.count() % 24 == 0 ? counted(hours.count() / 24, "day")
                                 : counted(hours.count(), "hour");
}

void note(const Context& context, std::string_view text) {
  ProgressBar("", context.quiet).note(printable(text));
}

void JsonList::add(const Json& element) {
  if (std::exchange(has_begun_, true)) {
    fmt::print(",\n    {}", dump_json(element));
  } else {
    fmt::print("{{\n  \"{}\": [\n    {}", key_, dump_json(element));
  }
}

void JsonList::finish(const Json& others) {
  fmt::print("{}", has_begun_ ? "\n  ]" : fmt::format("{{\n  \"{}\": []", key_));
  for (const auto& [key, value] : others.items())
    fmt::print(",\n  \"{}\": {}", key, dump_json(value));
  fmt::print("\n}}\n");
}

}  // namespace headrace
