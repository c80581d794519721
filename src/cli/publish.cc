#include <nlohmann/json.hpp>

#include "cli/cluster_commands.h"

namespace headrace {
namespace {

void print_channel(const Json& channel) {
  const auto number = [](const Json& value) { return value.is_null() ? "-" : dump_json(value); };
  fmt::print("channel {}\n", channel["channel"].get<std::string>());
  std::vector<std::vector<std::string>> table{{"release", "state", "published", "place", ""}};
  for (const Json& release : channel["releases"]) {
    table.push_back(
        {number(release["release"]), release["state"],
         format_time(static_cast<int64_t>(release["published_at"].get<double>() * 1000)),
         printable(release["place"].get<std::string>()),
         printable(release["problem"].get<std::string>())});
  }
  print_table(table);
  table = {{"follower", "serving", "ready", ""}};
  for (const Json& follower : channel["followers"]) {
    table.push_back({follower["id"], number(follower["serving"]), number(follower["ready"]),
                     printable(follower["problem"].get<std::string>())});
  }
  if (table.size() > 1) print_table(table);
}

}  // namespace

int run_publish(const Context& context, const ClusterArguments& arguments) {
  Json body = as_request(arguments, {"copies", "to"});
  const std::string channel = check_plain_name("--channel", arguments.values.at("channel"));
  body.erase("channel");
  body["request"] = random_id();  // It may be sent twice.
  const bool rolls_back = arguments.flags.contains("rollback");
  if (rolls_back != arguments.first.empty())
    throw Error(Code::kUsage, "`publish` takes a place, or --rollback");
  const std::string place = rolls_back ? "" : place_for_nodes(context, arguments.first);
  const auto client = connect(context);
  if (!rolls_back) {
    body["place"] = place;
    body["zones"] = body.contains("zones") ? cluster::split_list(body["zones"].get<std::string>())
                                           : client->own_zones();
  }
  Json result =
      client
          ->ask("POST",
                fmt::format("/v1/channels/{}/{}", channel, rolls_back ? "rollback" : "releases"),
                dump_json(body), place)
          .json();
  ProgressBar bar("Loading", context.quiet);
  if (!arguments.flags.contains("no-wait")) {
    result = wait_for_release(
        *client, channel, result["release"],
        arguments.flags.contains("wait") ? cluster::Until::kServed : cluster::Until::kAnnounced,
        shown_in(bar));
  }
  bar.clear();
  bar.note(fmt::format("Release {} of {}, from {}, is {}.", result["release"].get<uint64_t>(),
                       channel, printable(result["place"].get<std::string>()),
                       result.value("state", "on its way")));
  const Json followers = result.value("followers", Json::array());
  if (arguments.flags.contains("wait")) {
    bar.note(fmt::format(
        "{} of {} serve it.",
        std::ranges::count_if(followers,
                              [&](const Json& one) { return one["serving"] == result["release"]; }),
        counted(followers.size(), "follower")));
  }
  if (context.json) print_json(result);
  return 0;
}

int run_channels(const Context& context, const ClusterArguments& arguments) {
  const std::string& name = arguments.first;
  const bool removes = arguments.flags.contains("remove");
  if (removes && name.empty()) throw Error(Code::kUsage, "--remove needs a channel's name");
  const Field answer =
      connect(context)->ask(removes ? "DELETE" : "GET",
                            name.empty() ? "/v1/channels" : "/v1/channels/" + percent_encode(name));
  if (context.json) {
    print_json(answer.json());
  } else if (removes || answer.json().empty()) {
    ProgressBar("", context.quiet)
        .note(removes ? "Removed it. Its followers keep what they have."
                      : "There are no channels.");
  } else {
    for (const Json& channel : name.empty() ? answer.json() : Json::array({answer.json()}))
      print_channel(channel);
  }
  return 0;
}

}  // namespace headrace
