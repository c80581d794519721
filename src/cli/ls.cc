#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "copy/list.h"

namespace headrace {
namespace {

std::string_view type_of(FileKind kind) {
  constexpr std::array<std::string_view, 5> kNames{"", "file", "folder", "link", "special"};
  return kNames.at(static_cast<size_t>(kind));
}

// In UTC. S3 has no time for a folder.
std::optional<std::string> time_of(const ObjectInfo& info) {
  std::string text = format_time(info.modified_ms);
  if ((info.is_folder && info.modified_ms / 1000 == 0) || text.empty()) return {};
  return text;
}

Json json_of(const Place& place, const Entry& entry, const std::string& name) {
  const auto modified = time_of(entry.info);
  return {{"name", name},
          {"place", place.typed()},
          {"type", type_of(entry.kind)},
          {"size", entry.info.size},
          {"modified", modified ? Json(*modified) : Json()}};
}

void print_entry(const Entry& entry, const std::string& name, bool details) {
  if (details) {
    fmt::print("{:<20}  {:>13}  ", time_of(entry.info).value_or("-"),
               entry.kind == FileKind::kFile ? std::to_string(entry.info.size)
                                             : std::string(type_of(entry.kind)));
  }
  fmt::print("{}{}\n", printable(name), entry.info.is_folder ? "/" : "");
}

}  // namespace

int run_ls(const Context& context, const ListArguments& arguments) {
  const auto places = arguments.places.empty() ? std::vector<std::string>{"."} : arguments.places;
  int status = 0;
  uint64_t count = 0;
  const ListVisitor visitor{
      .visit =
          [&](const Place& place, const Entry& entry, const std::string& name) {
            if (context.json) {  // An array, printed as it grows.
              fmt::print("{}\n  {}", count++ == 0 ? "[" : ",",
                         dump_json(json_of(place, entry, name)));
            } else {
              print_entry(entry, places.size() > 1 ? place.key : name, arguments.details);
            }
          },
      .fail =
          [&](const Error& problem) {
            print_error(problem.what(), problem.hint());
            status = 1;
          }};
  for (const std::string& place : places) context.opener(place);  // Wrong usage comes first.
  for (const std::string& place : places) {
    try {
      list_place(place, context.opener, arguments.recursive, visitor);
    } catch (const Error& problem) {
      visitor.fail(problem);
    }
  }
  if (context.json) fmt::print("{}]\n", count == 0 ? "[" : "\n");
  return status;
}

}  // namespace headrace
