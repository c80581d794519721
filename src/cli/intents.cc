#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/cluster_commands.h"

namespace headrace {
namespace {

void print_intents(const Context& context, const Json& intents) {
  std::vector<std::vector<std::string>> table{{"id", "tenant", "kind", "state", "done", "zones",
                                               "priority", "moved", "read", "GiB-hours", "place"}};
  for (const Json& intent : intents) {
    const uint64_t total = intent["total_bytes"];
    table.push_back(
        {intent["id"], intent["tenant"], intent["kind"], intent["state"],
         total == 0 || intent["kind"] == "plan"
             ? "-"
             : fmt::format("{}%", 100 * intent["done_bytes"].get<uint64_t>() / total),
         fmt::format("{}", fmt::join(intent.value("zones", std::vector<std::string>{"-"}), ",")),
         intent["priority"], format_size(intent["moved_bytes"]), format_size(intent["read_bytes"]),
         fmt::format("{:.3f}", intent["byte_hours"].get<double>() / kGiB),
         printable(intent["place"].get<std::string>())});
  }
  ProgressBar notes("", context.quiet);
  if (intents.empty()) {
    notes.note("There are no intents.");
    return;
  }
  print_table(table);
  for (const Json& intent : intents) {
    if (const std::string problem = intent["problem"]; !problem.empty())
      notes.note(fmt::format("{}: {}", intent["id"].get<std::string>(), printable(problem)));
  }
}

}  // namespace

int run_intents(const Context& context, const ClusterArguments& arguments) {
  const std::string& action = arguments.first;
  const bool lists = action.empty() || action == "list";
  if (!lists && action != "show" && action != "cancel" && action != "renew" && action != "wait")
    throw Error(Code::kUsage, "{} is not list, show, wait, renew or cancel", quote(action));
  if (lists != arguments.second.empty())
    throw Error(Code::kUsage, "`intents {}` takes {} id", action, lists ? "no" : "an");
  const auto client = connect(context);
  const std::string route = "/v1/intents/" + percent_encode(arguments.second);
  if (action == "renew") client->renew(arguments.second, std::nullopt);
  if (action == "wait") {
    ProgressBar bar("Waiting", context.quiet);
    wait_for_intent(*client, arguments.second, shown_in(bar));
  }
  const Field answer =
      lists
          ? client->ask("GET", arguments.flags.contains("all") ? "/v1/intents?all" : "/v1/intents")
          : client->ask(action == "cancel" ? "DELETE" : "GET", route);
  if (context.json) {
    print_json(answer.json());
  } else {
    print_intents(context, lists ? answer.json() : Json::array({answer.json()}));
  }
  return 0;
}

}  // namespace headrace
