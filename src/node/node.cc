#include "node/node.h"

#include <nlohmann/json.hpp>

#include "base/host_name.h"
#include "base/settings.h"
#include "base/text.h"
#include "node/administration.h"
#include "node/roster.h"
#include "node/status.h"

namespace headrace::node {
namespace {

constexpr Duration kLongestSync = std::chrono::seconds(1);
constexpr Duration kBetweenTellings = std::chrono::milliseconds(20);

void try_to(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the site says that it fails.
  }
}

Url url_of(const Options& options, const ListenAddress& address) {
  std::string host =
      address.host.find(':') == std::string::npos ? address.host : "[" + address.host + "]";
  if (address.is_wildcard) host = host_name();
  const std::string scheme = options.server.certificate_file.empty() ? "http" : "https";
  std::string text = options.advertise.empty() ? host : options.advertise;
  if (!has_scheme(text)) {
    const bool has_port = text.find(':') != std::string::npos && !text.ends_with(']');
    text = fmt::format("{}://{}{}", scheme, text, has_port ? "" : fmt::format(":{}", address.port));
  }
  const std::optional<Url> url = parse_url(text);
  if (!url || url->path != "/")
    throw Error(Code::kUsage, "--advertise must be a host or a URL with no path, not {}",
                quote(text));
  return *url;
}

}  // namespace

Node::Node(const Options& options, const HttpServer& server, const cluster::Key& first_key,
           const Opener& opener)
    : server_(server),
      site_(options, url_of(options, server.address()), opener),
      disks_(options.disks, site_.origins),
      fills_(site_),
      reads_(site_, fills_),
      lookups_(site_),
      decodes_(site_),
      dispatcher_(site_, fills_),
      coordinator_(site_),
      upkeep_(site_) {
  if (!first_key.access.empty() && !add_first_administrator(site_.catalog, first_key))
    warn("the catalog has its administrators already, and HEADRACE_ACCESS_KEY is not one's");
  if (!server.address().is_loopback &&
      !site_.catalog.load({}, options.dead_after, true).has_administrator) {
    throw Error(Code::kUsage, "with no key a node serves only loopback, not {}",
                server.address().host)
        .with_hint("set HEADRACE_ACCESS_KEY and HEADRACE_SECRET_KEY to the first administrator's");
  }
  const auto while_running = [this](std::function<void()> wake) {
    return [this, wake = std::move(wake)] {
      const std::lock_guard lock(waking_);
      if (is_running_) wake();
    };
  };
  site_.on_change = while_running([this] {
    dispatcher_.wake();
    coordinator_.wake();
  });
  site_.report_soon = while_running([this] { heart_->wake(); });
  site_.tell_others = while_running([this] {
    must_tell_ = true;
    teller_->wake();
  });
  beat(true);
  site_.refresh();
  const std::lock_guard lock(waking_);
  teller_.emplace([this] {
    if (must_tell_.exchange(false)) {
      sync_others();
      std::this_thread::sleep_for(kBetweenTellings);
    }
    return std::chrono::hours(1);
  });
  heart_.emplace([this] {
    try_to([this] { beat(false); });
    return between_heartbeats(site_.snapshot()->view->members().size(), site_.options.dead_after);
  });
  reader_.emplace([this] {
    try_to([this] { site_.refresh(kBetweenReadings / 2); });
    return kBetweenReadings;
  });
  is_running_ = true;
}

Node::~Node() {
  leave();
  fills_.stop();
}

bool Node::is_open(const Snapshot& known) const {
  return server_.address().is_loopback && !known.has_administrator;
}

void Node::beat(bool is_first) {
  std::vector<std::string> finished;
  dispatcher_.scheduler().report([&](const std::vector<Report>& reports) {
    site_.catalog.beat([&](db::Transaction& t) {
      if (is_first) enlist(t, site_.self);
      write_heartbeat(t, site_.self, dump_json(stats_of(site_, http_counters())),
                      site_.shares.report(fills_.has_queue()));
      write_reports(t, site_.self.id, reports);
    });
    for (const Report& report : reports) {
      if (report.is_news) finished.push_back(report.intent);
    }
  });
  for (const std::string& id : finished) coordinator_.review(id);
}

void Node::sync_others() {
  const auto view = site_.snapshot()->view;
  try {
    const TimeLimit limit(kLongestSync, "telling the others");
    parallel_for(view->members().size(), 32, [&](size_t i) {
      const cluster::Member& member = view->members()[i];
      if (member.id != site_.self.id && !cluster::Caller::is_down(member.url))
        site_.caller->send(member.url, {.method = "POST", .url = "/v1/sync"});
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): their heartbeats will read it.
  }
}

void Node::leave() {
  {
    const std::lock_guard lock(waking_);
    if (!std::exchange(is_running_, false)) return;
  }
  heart_.reset();
  reader_.reset();
  teller_.reset();
  try {
    const Interruptible whatever_the_caller_was_told([] {});
    const TimeLimit limit(2 * kLongestSync, "leaving");
    dispatcher_.scheduler().report([this](const std::vector<Report>& reports) {
      site_.catalog.write([&](db::Transaction& t) {
        write_reports(t, site_.self.id, reports);
        t.execute("DELETE FROM nodes WHERE id = $1", {site_.self.id});
      });
    });
    sync_others();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): its silence will tell.
  }
}

}  // namespace headrace::node
