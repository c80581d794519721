// What the commands for nodes and what they serve take.
#include "cli/command_line.h"

namespace headrace {

void CommandLine::add_serve() {
  CLI::App& c = command("serve", "Run a node: a cache in front of origins, which acts on intents",
                        [&] { return run_serve(context_, cluster_); });
  c.add_option("--origin", cluster_.lists["origin"], "A place that it may read; one flag for each")
      ->type_name("PLACE")
      ->allow_extra_args(false);
  c.add_option("--disk", cluster_.lists["disks"],
               "A folder to offer as disk://HOST:PORT/NAME; one flag for each")
      ->type_name("NAME=FOLDER")
      ->allow_extra_args(false);
  c.add_option("--price", cluster_.lists["prices"],
               "Such as gpu_hour=2.5, to decline hints that cannot pay; one flag for each")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  add_settings(
      c, cluster_,
      {{"--origin-zone", "NAME", "The zone that the origins stand in"},
       {"--listen", "ADDRESS", "HOST:PORT; port 0 takes a free one [127.0.0.1:7400]"},
       {"--advertise", "URL", "Where others find it, or only the host [from --listen]"},
       {"--zone", "NAME", "Where it stands [HEADRACE_ZONE, or default]"},
       {"--catalog", "FILE|URL", "A SQLite file or a postgresql:// URL [HEADRACE_CATALOG]"},
       {"--config", "FILE", "These settings in TOML; flags go before it"},
       {"--cache-dir", "FOLDER", "For its blocks [HEADRACE_CACHE_DIR]"},
       {"--cache-size", "SIZE", "The most on the disk; 0 for none [HEADRACE_CACHE_SIZE]"},
       {"--memory", "SIZE", "The most in memory [1GiB]"},
       {"--weight", "N", "Its share of the zone's blocks [1]"},
       {"--copies", "N", "Of every block; the same on all of a zone's nodes [1]"},
       {"--reads-per-copy", "N", "A hot block gains a copy for so many reads; 0 for never [8]"},
       {"--decode-workers", "N",
        "Processes that decode media for loaders, when cores are idle [one for each core]"},
       {"--decode-memory", "SIZE", "For items on their way to and from those [256MiB]"},
       {"--decode-worker-memory", "SIZE", "The most that one of them may take [2GiB]"},
       {"--decode-timeout", "TIME", "The longest that one may take for an item [30s]"},
       {"--dead-after", "TIME", "How long a node may be silent [10s]"},
       {"--max-connections", "N", "At once [8192]"},
       {"--tls-cert", "FILE", "Its certificate, as PEM. It then speaks only TLS"},
       {"--tls-key", "FILE", "The certificate's key"},
       {"--ca-file", "FILE", "For other nodes' certificates [HEADRACE_CA_FILE]"}});
  text_option(c, "--access-key", "KEY", context_.cluster.access_key,
              "The first administrator's, with HEADRACE_SECRET_KEY [HEADRACE_ACCESS_KEY]");
  add_gateway_options(c);
}

void CommandLine::add_gateway_options(CLI::App& c) {
  add_settings(c, cluster_,
               {{"--s3", "ADDRESS", "Also offer the catalog's volumes there, as S3's buckets"},
                {"--s3-region", "NAME", "The region that it says they are in [us-east-1]"},
                {"--bucket-pool", "PLACE",
                 "The pool of buckets that clients make [beside a SQLite catalog]"},
                {"--webhdfs", "ADDRESS", "Also offer them there to Hadoop's clients"},
                {"--trust-user-names", nullptr, "Take WebHDFS's bare user.name for that tenant"},
                {"--nfs", "ADDRESS", "Also offer them there over NFS version 3"}});
  c.add_option("--export", cluster_.lists["exports"],
               "What NFS offers to whom, as in '/VOLUME 10.0.0.0/8(rw)'; one flag for each")
      ->type_name("LINE")
      ->allow_extra_args(false);
  c.add_option("--s3-domain", cluster_.lists["s3_domains"],
               "A host BUCKET.DOMAIN names a bucket; one flag for each")
      ->type_name("DOMAIN")
      ->allow_extra_args(false);
}

void CommandLine::add_token() {
  CLI::App& c = command("token", "Make a token for a WebHDFS gateway from your key",
                        [&] { return run_token(context_, cluster_); });
  text_option(c, "gateway", "URL", cluster_.first, "As Hadoop will name it: webhdfs://HOST:PORT")
      ->required();
  add_settings(
      c, cluster_,
      {{"--ttl", "TIME", "How long it is valid [7d]"},
       {"--output", "FILE", "Write a file for HADOOP_TOKEN_FILE_LOCATION, and print nothing"}});
  text_option(c, "--access-key", "KEY", context_.cluster.access_key,
              "With HEADRACE_SECRET_KEY [HEADRACE_ACCESS_KEY]");
}

void CommandLine::add_cluster_commands() {
  controlling(command("status", "Show the nodes, and what they hold",
                      [&] { return run_status(context_); }));
  CLI::App& intents = controlling(command("intents", "List intents, or act on one",
                                          [&] { return run_intents(context_, cluster_); }));
  text_option(intents, "action", "ACTION", cluster_.first,
              "list, show, wait, renew or cancel [list]");
  text_option(intents, "id", "ID", cluster_.second, "An intent's");
  add_settings(intents, cluster_, {{"--all", nullptr, "List those that ended last too"}});
  CLI::App& drain = controlling(command("drain", "Make a node hand its blocks over, and exit",
                                        [&] { return run_drain(context_, cluster_); }));
  text_option(drain, "node", "ID", cluster_.first, "As `status` shows it")->required();
  add_settings(drain, cluster_, {{"--wait", nullptr, "Return when it has left"}});
}

void CommandLine::add_rollout() {
  CLI::App& publish =
      controlling(command("publish", "Load a model into zones, and announce it to followers",
                          [&] { return run_publish(context_, cluster_); }));
  text_option(publish, "place", "PLACE", cluster_.first, "A folder or a file");
  add_settings(
      publish, cluster_,
      {{"--channel", "NAME", "That which the followers follow"},
       {"--zones", "NAMES", "Where they are [this host's]"},
       {"--copies", "N", "Of each block in each zone [1]"},
       {"--priority", "NAME", "background, normal or urgent [normal]"},
       {"--patience", "TIME", "How long those that are ready wait for stragglers [5m]"},
       {"--rollback", nullptr, "Announce the release that was live before"},
       {"--to", "N", "Or this earlier release"},
       {"--wait", nullptr, "Return when the followers have switched, not when it is announced"},
       {"--no-wait", nullptr, "Return at once"}});
  publish.get_option("--channel")->required();
  publish.get_option("--to")->needs("--rollback");
  publish.get_option("--wait")->excludes("--no-wait");

  CLI::App& follow = controlling(command("follow", "Keep a folder at a channel's live release",
                                         [&] { return run_follow(context_, cluster_); }));
  text_option(follow, "channel", "NAME", cluster_.first, "It need not exist yet")->required();
  add_settings(follow, cluster_,
               {{"--into", "FOLDER", "Its link `current` leads to the live release"},
                {"--hook", "COMMAND", "Run by the shell after each switch"},
                {"--name", "NAME", "As `channels` shows it [the host's]"},
                {"--keep", "N", "Earlier releases that stay on the disk [1]"},
                {"--once", nullptr, "Exit when the folder has the newest release"}});
  follow.get_option("--into")->required();

  CLI::App& channels = controlling(command("channels", "Show channels' releases and followers",
                                           [&] { return run_channels(context_, cluster_); }));
  text_option(channels, "channel", "NAME", cluster_.first, "Only this one");
  add_settings(channels, cluster_, {{"--remove", nullptr, "Remove it, and free its copies"}});
}

void CommandLine::add_tenant() {
  CLI::App& group = this->group("tenant", "Manage keys, grants and quotas");
  const auto add = [&](const char* name, const char* summary,
                       std::string_view method) -> CLI::App& {
    CLI::App& c =
        controlling(command_of(group, name, summary,
                               [this, method] { return run_tenant(context_, method, cluster_); }),
                    false);
    if (method != "GET") text_option(c, "name", "NAME", cluster_.first, "The tenant's")->required();
    return c;
  };
  CLI::App& made = add("add", "Make a tenant, and print its keys", "POST");
  CLI::App& changed = add("set", "Change what is given, and leave the rest", "PATCH");
  for (CLI::App* c : {&made, &changed}) {
    c->add_option("--read", cluster_.lists["read"],
                  "A folder that it may read; one flag for each, or none")
        ->type_name("PREFIX")
        ->allow_extra_args(false);
    c->add_option("--write", cluster_.lists["write"], "A folder that nodes may write to for it")
        ->type_name("PREFIX")
        ->allow_extra_args(false);
    add_settings(
        *c, cluster_,
        {{"--admin", nullptr, "It may do everything"},
         {"--user", "UID:GID", "Who it is at gateways, with any more groups after commas [none]"},
         {"--share", "N", "Its weight when there is not enough for all [1]"},
         {"--cache", "SIZE", "The most that it caches in a zone [none]"},
         {"--copies", "N", "The most copies of a block [64]"},
         {"--priority", "NAME", "The highest that it may ask for [normal]"},
         {"--bandwidth", "RATE", "The most into a zone from others, such as 100MB/s [none]"},
         {"--cpu", "CORES", "The most that decodes for it on each node [none]"},
         {"--intents", "N", "The most that are live at once [256]"}});
  }
  add_settings(changed, cluster_,
               {{"--no-admin", nullptr, "It may no longer do everything"},
                {"--new-key", nullptr, "Replace its keys, and print the new ones"}});
  add("list", "List the tenants", "GET");
  add("remove", "Remove a tenant, and end its intents", "DELETE");
}

void CommandLine::add_rule() {
  CLI::App& group = this->group("rule", "Forbid a prefix to leave its zone");
  const auto add = [&](const char* name, const char* summary,
                       std::string_view method) -> CLI::App& {
    CLI::App& c =
        controlling(command_of(group, name, summary,
                               [this, method] { return run_rule(context_, method, cluster_); }),
                    false);
    if (method != "GET") text_option(c, "prefix", "PREFIX", cluster_.first, "A folder")->required();
    return c;
  };
  CLI::App& made = add("add", "Keep what is under a prefix in one zone", "POST");
  add_settings(made, cluster_, {{"--zone", "NAME", "The zone that it stays in"}});
  made.get_option("--zone")->required();
  add("list", "List the rules", "GET");
  add("remove", "Remove a prefix's rule", "DELETE");
}

}  // namespace headrace
