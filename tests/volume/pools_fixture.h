// A volume whose pools are in folders, which the tests take away and damage.
#pragma once

#include <filesystem>

#include "base/random.h"
#include "volume/pools/health.h"
#include "volume/pools/layout_change.h"
#include "volume/pools/lifecycle.h"
#include "volume/upkeep_fixture.h"

namespace headrace::volume {

class PoolsTest : public UpkeepTest {
 protected:
  const Members& members() const { return volume.pool()->members(); }
  std::string place(std::string_view name) const { return (scratch / name).key; }

  // In `toml`, '$' stands for the scratch folder.
  Layout configured(std::string toml) const {
    for (size_t at = 0; (at = toml.find('$')) != std::string::npos;) toml.replace(at, 1, place(""));
    return with_wishes(*members().layout(Duration()), read_wishes(toml, "test.toml"), opener);
  }

  void change(const Layout& after) const {
    enlist_members(description, *members().layout(), after, opener);
    members().replace(*members().layout(), after);
  }

  // The volume's first folder stays, as the member "pool".
  void use_pool(std::string_view scheme, size_t count, std::string_view more = "") const {
    std::string list = R"("$pool")";
    for (size_t number = 1; number < count; ++number) list += fmt::format(R"(, "$d{}")", number);
    change(configured(fmt::format("[[pools]]\nname = 'hot'\nscheme = '{}'\nmembers = [{}]\n{}",
                                  scheme, list, more)));
  }

  void unplug(std::string_view name) const {
    std::filesystem::rename(place(name), place(name) + ".away");
  }
  void plug(std::string_view name) const {
    std::filesystem::rename(place(name) + ".away", place(name));
  }

  Repaired repair(Patience patience = Patience::kNone) const {
    const auto other = open_another();
    Mender mender(*other, patience);
    return repair_pools(*other, mender, 0);
  }

  // As "HEALTH OBJECTS" for each pool.
  std::string health() const {
    std::string text;
    for (const PoolHealth& pool : health_of(members()).pools)
      text += fmt::format("{}{} {}", text.empty() ? "" : ", ", pool.state(), pool.objects);
    return text;
  }

  void add_file(const std::string& name, size_t bytes) {
    make_file(volume, {kRoot, name}, files[name] = random_bytes(bytes, derive(0, name)));
  }

  void add_files(size_t count, size_t bytes = 200'000) {
    for (const size_t end = files.size() + count; files.size() < end;)
      add_file(fmt::format("f{}", files.size()), bytes + files.size());
  }

  testing::AssertionResult are_whole(Volume& through) const {
    for (const auto& [name, content] : files) {
      if (read_all(through, find_spot(through, name).inode.id) != content)
        return testing::AssertionFailure() << name;
    }
    return testing::AssertionSuccess();
  }

  Object object_of_file(const std::string& name) {
    return object_in(find_spot(volume, name).inode.id);
  }

  Place shard_file(const std::string& name, unsigned shard) {
    const Object object = object_of_file(name);
    const ShardFile file =
        members().set_of(object, Placement::decode(object.version))->shards.at(shard);
    return file.member->folder() / file.name;
  }

  // In all the members that are there.
  size_t count_shards() const {
    size_t count = 0;
    const std::shared_ptr<const Layout> layout = members().layout(Duration());
    for (const MemberSpec* member : layout->members())
      scan_member(0, members().open(*member).folder(),
                  [&](const auto& page) { count += page.size(); });
    return count;
  }

  std::map<std::string, std::string> files;
};

}  // namespace headrace::volume
