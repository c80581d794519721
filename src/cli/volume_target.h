// What the `volume` commands share.
#pragma once

#include "cli/commands.h"
#include "cli/terminal.h"
#include "volume/volume.h"

namespace headrace {

// NAME[/PATH], with or without headrace:// before it.
struct VolumeTarget {
  explicit VolumeTarget(std::string_view typed);

  std::string name;
  std::string path;
};

// Refuses a path.
std::string volume_name_of(std::string_view typed);

volume::Catalog catalog_of(const Context& context);
volume::Volume open_volume(const Context& context, const std::string& name);

std::optional<std::string> value_of(const ClusterArguments& arguments, const std::string& flag);

// "1 day", "2 hours", "90 min"
std::string format_trash_time(Duration time);

// On stderr, unless it is to be quiet.
void note(const Context& context, std::string_view text);

// Prints one object whose member `key` is a list of any length.
class JsonList {
 public:
  explicit JsonList(std::string key) : key_(std::move(key)) {}

  void add(const Json& element);
  // `others` are the object's other members.
  void finish(const Json& others);

 private:
  std::string key_;
  bool has_begun_ = false;
};

}  // namespace headrace
