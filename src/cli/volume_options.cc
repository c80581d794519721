// What the commands for volumes and mounts take.
#include "cli/command_line.h"

namespace headrace {

void CommandLine::add_volume() {
  CLI::App& group = this->group("volume", "Make volumes, and look after them");
  CLI::App& create = command_of(group, "create", "Make an empty volume",
                                [&] { return run_volume_create(context_, cluster_); });
  text_option(create, "name", "NAME", cluster_.first, "The volume's")->required();
  add_pool_option(create,
                  "Where its data goes, as hot=PLACE, hot=replicas:2:PLACE,... or "
                  "cold=erasure:4+2:PLACE,... [a folder beside a SQLite catalog]");
  const Setting config{"--config", "FILE", "Pools with zones and hosts, rules and upkeep, in TOML"};
  add_settings(create, cluster_,
               {config,
                {"--trash", "TIME", "How long removed files can be restored; 0 for no trash [1d]"},
                {"--ranges", "N", "Ranges of inodes, each with tables of its own [1]"}});
  command_of(group, "list", "List the volumes", [&] { return run_volume_list(context_); });
  volume_command(group, "info", "Show what a volume, directory or file holds", "NAME[/PATH]",
                 run_volume_info);
  CLI::App& set =
      volume_command(group, "set", "Change a volume's settings", "NAME", run_volume_set);
  add_pool_option(set, "Add a pool, or change its scheme or members, as `create` takes it");
  add_settings(
      set, cluster_,
      {config,
       {"--trash", "TIME", "How long removed files can be restored"},
       {"--take-pool", nullptr,
        "Make this catalog, a restored backup, the pool's owner. Later objects become garbage"}});
  add_settings(
      volume_command(group, "remove", "Delete a volume and its data", "NAME", run_volume_remove),
      cluster_,
      {{"--force", nullptr, "Do it, which cannot be undone"},
       {"--dry-run", nullptr, "Say what would be deleted"}});
  CLI::App& attach = volume_command(group, "attach", "Make a folder or bucket appear, with no copy",
                                    "NAME[/PATH]", run_volume_attach);
  text_option(attach, "place", "PLACE", cluster_.second, "It is never written to");
  add_settings(
      attach, cluster_,
      {{"--refresh", nullptr, "With no place, follow all that is attached at or below the path"},
       {"--detach", nullptr, "Stop following it. Its files stay, and still read the originals"}});
  CLI::App& quota = volume_command(group, "quota", "Show or limit what a directory holds",
                                   "NAME[/PATH]", run_volume_quota);
  add_settings(quota, cluster_,
               {{"--bytes", "SIZE", "The most in its files; 0 for no limit"},
                {"--inodes", "N", "The most files and directories; 0 for no limit"},
                {"--remove", nullptr, "Take its quota away"}});
  quota.get_option("--remove")->excludes("--bytes")->excludes("--inodes");
  add_volume_upkeep(group);
  add_volume_pools(group);
  add_partition(*group.add_subcommand("partition", "Spread a volume's metadata over servers")
                     ->require_subcommand(1));
}

void CommandLine::add_volume_pools(CLI::App& group) {
  CLI::App& member =
      *group.add_subcommand("member", "Change a pool's members")->require_subcommand(1);
  CLI::App& add = volume_command(member, "add", "Add a member, which then gets its share", "NAME",
                                 run_volume_member_add);
  option(
      add, "pool", "POOL", [this](const std::string& text) { cluster_.values["pool"] = text; },
      "The pool's name")
      ->required();
  text_option(add, "place", "PLACE", cluster_.second, "A folder, a node's disk or a bucket")
      ->required();
  add_settings(add, cluster_,
               {{"--zone", "NAME", "Where it stands"},
                {"--host", "NAME", "What it fails with [that of a node's disk]"},
                {"--weight", "N", "Its share, against the others' [1]"}});
  CLI::App& drain = volume_command(member, "drain", "Move all off a member, and then drop it",
                                   "NAME", run_volume_member_drain);
  text_option(drain, "place", "PLACE", cluster_.second, "The member's")->required();
  add_settings(drain, cluster_,
               {{"--lost", nullptr,
                 "It is gone for good: never read it again, and rebuild from the others"}});
  const Setting rate{"--rate", "SIZE",
                     "The most to move in a second; 0 for no limit [the volume's]"};
  add_settings(
      volume_command(group, "repair", "Rebuild, drain and rebalance now, as nodes do by themselves",
                     "NAME", run_volume_repair),
      cluster_, {rate, {"--write-cache", "DIR", "First drain what a mount has left there"}});
  add_settings(
      volume_command(group, "lifecycle", "Move data between pools now, as nodes do by themselves",
                     "NAME", run_volume_lifecycle),
      cluster_,
      {rate,
       {"--dry-run", nullptr, "List what would move"},
       {"--config", "FILE", "With --dry-run: rules to try, in place of the volume's"}});
  add_settings(volume_command(group, "recall", "Bring files to the first pool, and keep them there",
                              "NAME[/PATH]", run_volume_recall),
               cluster_, {rate, {"--for", "TIME", "How long they stay; 0 lets them go [1d]"}});
}

void CommandLine::add_partition(CLI::App& group) {
  CLI::App& add = volume_command(group, "add", "Give a volume another PostgreSQL server", "NAME",
                                 run_partition_add);
  text_option(add, "url", "URL", cluster_.second, "Its database. No password is stored")
      ->required();
  add_settings(add, cluster_, {{"--capacity", "SIZE", "How large its database may get [1TiB]"}});
  volume_command(group, "list", "Show the ranges and their servers", "NAME", run_partition_list);
  add_settings(
      volume_command(group, "set", "Change when and where ranges split", "NAME", run_partition_set),
      cluster_,
      {{"--split-at", "N", "How many ids fill a range [100_000_000]"},
       {"--server", "N", "The one that --capacity is for"},
       {"--capacity", "SIZE", "How large its database may get"}});
}

void CommandLine::add_volume_upkeep(CLI::App& group) {
  volume_command(group, "trash", "List what has been removed", "NAME[/PATH]", run_volume_trash);
  CLI::App& restore = volume_command(group, "restore", "Bring a file or a tree back from the trash",
                                     "NAME/PATH", run_volume_restore);
  add_settings(restore, cluster_,
               {{"--to", "PATH", "Where in the volume [where it was]"},
                {"--contents", nullptr, "What was removed in a directory that exists"}});
  restore.get_option("--to")->excludes("--contents");
  add_settings(
      volume_command(group, "gc", "Purge the trash, delete unused objects, and pack small files",
                     "NAME", run_volume_gc),
      cluster_,
      {{"--grace", "TIME", "How long garbage stays, for those who still read it [1h]"},
       {"--compact", nullptr, "Also rewrite objects that are mostly dead, and fragmented files"},
       {"--dry-run", nullptr, "Say what would be done"}});
  const Setting repair{"--repair", nullptr, "Correct counts, and rebuild shards"};
  add_settings(volume_command(group, "check", "Find damage, and name the files that it affects",
                              "NAME[/PATH]",
                              [](const Context& c, const ClusterArguments& a) {
                                return run_volume_check(c, a, false);
                              }),
               cluster_, {{"--data", nullptr, "Also read and verify every byte"}, repair});
  add_settings(volume_command(group, "scrub", "The same as `check --data`", "NAME[/PATH]",
                              [](const Context& c, const ClusterArguments& a) {
                                return run_volume_check(c, a, true);
                              }),
               cluster_, {repair});
  text_option(volume_command(group, "dump", "Write a volume's metadata as of one moment", "NAME",
                             run_volume_dump),
              "place", "PLACE", cluster_.second, "A file [standard output]");
  CLI::App& load = volume_command(
      group, "load", "Make a volume from a dump, and take over its pool", "NAME", run_volume_load);
  text_option(load, "place", "PLACE", cluster_.second, "The dump, or - for standard input")
      ->required();
  add_pool_option(load, "Where its data is now, as hot=PLACE [where it was]");
  add_settings(load, cluster_,
               {{"--force", nullptr, "Even if the pool has changed since the dump"}});
}

CLI::App& CommandLine::volume_command(CLI::App& group, const char* name, const char* summary,
                                      const char* target,
                                      int (*action)(const Context&, const ClusterArguments&)) {
  CLI::App& c =
      command_of(group, name, summary, [this, action] { return action(context_, cluster_); });
  text_option(c, "volume", target, cluster_.first,
              std::string_view(target) == "NAME" ? "The volume's" : "A volume, or a path in one")
      ->required();
  return c;
}

void CommandLine::add_pool_option(CLI::App& c, const char* help) {
  c.add_option("--pool", cluster_.lists["pool"], help)
      ->type_name("NAME=PLACE")
      ->allow_extra_args(false);
}

void CommandLine::add_mount() {
  CLI::App& mount = command("mount", "Mount a volume as a file system",
                            [&] { return run_mount(context_, cluster_, cache_); });
  text_option(mount, "volume", "NAME[/PATH]", cluster_.first, "A volume, or a directory in one")
      ->required();
  text_option(mount, "folder", "DIR", cluster_.second, "It is made if it is absent")->required();
  add_settings(
      mount, cluster_,
      {{"--foreground", nullptr, "Stay until it is unmounted, and log to stderr"},
       {"--read-only", nullptr, "Refuse all changes"},
       {"--passthrough", "SIZE",
        "With --read-only: keep whole copies up to this size, for the kernel to read by itself"},
       {"--allow-other", nullptr, "Let other users in, as far as the files' modes do [for root]"},
       {"--private", nullptr, "Keep them out"},
       {"--no-gc", nullptr, "Leave garbage collection to others"},
       {"--write-cache", "DIR",
        "Acknowledge writes once they are on this local disk, before the pool has them"},
       {"--write-cache-size", "SIZE", "Beyond it, writes go straight to the pool [16GiB]"},
       {"--metadata-ttl", "TIME", "How long names and attributes are cached [1s]"},
       {"--lease", "TIME", "How long it may be silent before others take its locks [30s]"},
       {"--log", "FILE", "For its warnings [headrace/mount-NAME.log in the user's state folder]"}});
  mount.get_option("--private")->excludes("--allow-other");
  with_cluster_options(mount);
  add_cache_options(mount);

  CLI::App& umount = command("umount", "Unmount a volume, once its changes are durable",
                             [&] { return run_umount(cluster_); });
  text_option(umount, "folder", "DIR", cluster_.first, "Where it is mounted")->required();
  add_settings(
      umount, cluster_,
      {{"--lazy", nullptr, "If it is in use, detach it now and let it end later"},
       {"--force", nullptr, "For root: also fail the calls that wait on it, and all later ones"}});
}

}  // namespace headrace
