#include "report/page.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "report/html.h"
#include "report/plot.h"
#include "report/wording.h"

namespace headrace::report {
namespace {

constexpr size_t kMostPlottedSources = 12;
constexpr size_t kMostRankColumns = 128;
constexpr size_t kMostListedRanks = 32;

using Rows = std::vector<std::vector<std::string>>;

std::string plots(std::string_view figures) {
  return fmt::format("<div class=\"plots\">\n{}</div>\n", figures);
}

std::string tiles(std::initializer_list<std::pair<std::string, const char*>> figures) {
  std::string result = R"(<div class="tiles">)";
  for (const auto& [value, name] : figures)
    result += fmt::format("<div><b>{}</b>{}</div>", escape(value), name);
  return result + "</div>\n";
}

std::string date_of(double time) {
  return format_time(static_cast<int64_t>(std::min(time, 1e12) * 1000));
}

// The `most` entries of a map that have the largest `measure`.
template <typename Map, typename Measure>
auto largest(const Map& map, size_t most, const Measure& measure) {
  std::vector<const typename Map::value_type*> entries;
  entries.reserve(map.size());
  for (const auto& entry : map) entries.push_back(&entry);
  std::ranges::sort(entries, [&](const auto* a, const auto* b) {
    return std::pair(-measure(a->second), a->first) < std::pair(-measure(b->second), b->first);
  });
  entries.resize(std::min(most, entries.size()));
  return entries;
}

std::string diagnosis_section(const Summary& run, const std::vector<Check>& diagnosis) {
  std::string result = "<h2>Diagnosis</h2>\n<ol>\n";
  for (const Check& check : diagnosis) {
    result += fmt::format(R"(<li id="{}"{}><b>{}</b> <span class="answer">{}</span>)", check.name,
                          check.faults.empty() ? "" : R"( class="fault")", escape(check.question),
                          escape(check.answer));
    for (const Fault& fault : check.faults) {
      result += fmt::format(R"(<p>{} <span class="advice">{}</span></p>)", escape(fault.problem),
                            prose(fault.advice));
    }
    result += "</li>\n";
  }
  result += "</ol>\n";
  for (const std::string& note : run.notes)
    result += fmt::format("<p class=\"soft\">{}</p>\n", escape(note));
  return result;
}

// A gap where nothing ran.
template <typename Measure>
Series over_time(std::string name, const Timeline& timeline, const Measure& measure) {
  Series series{std::move(name), std::vector<std::optional<double>>(timeline.bins.size())};
  for (size_t i = 0; i < timeline.bins.size(); ++i) {
    if (timeline.bins[i].rank_seconds > 0) series.values[i] = measure(timeline.bins[i]);
  }
  return series;
}

std::string training_section(const Summary& run, const Timeline& timeline) {
  using Bin = Timeline::Bin;
  const Plot waiting{
      "Time waiting",
      {over_time("all ranks", timeline, [](const Bin& bin) { return bin.stall_ratio; }),
       over_time("the worst", timeline, [](const Bin& bin) { return bin.worst_stall_ratio; })},
      percent};
  const Plot throughput{
      "Tokens a second",
      {over_time("", timeline, [&](const Bin& bin) { return bin.tokens / timeline.bin_seconds; })},
      short_number};
  const double rate = run.tokens_per_second();
  return "<h2>Training</h2>\n" +
         tiles({{percent(run.timing.stall_ratio()), "of the time waiting"},
                {short_number(rate), "tokens a second"},
                {short_number(rate * share_of(run.loss_tokens, run.consumed.tokens)),
                 "of them with loss"},
                {time_span(run.timing.step.p50), "a step, at P50"},
                {percent(run.timing.step_jitter), "step jitter"},
                {time_span(run.timing.start_seconds), "to the first batch"}}) +
         plots(line_plot(waiting, timeline.bin_seconds) +
               line_plot(throughput, timeline.bin_seconds));
}

// With many ranks, a column shows the worst of some neighbours.
std::string rank_plot(const Summary& run) {
  const size_t each = divide_up(run.ranks.size(), kMostRankColumns);
  Plot plot{"Time waiting, by rank", {Series()}, percent};
  auto& values = plot.series.front().values;
  std::vector<std::string> labels;
  size_t seen = 0;
  for (const auto& [number, rank] : run.ranks) {
    if (seen++ % each == 0) {
      labels.push_back(std::to_string(number));
      values.emplace_back();
    }
    values.back() = std::max(values.back().value_or(0), rank.timing.stall_ratio());
  }
  return column_plot(plot, labels);
}

std::string rank_table(const Summary& run) {
  const double usual_cost = share_of(run.consumed.attention_cost, run.consumed.tokens);
  Rows rows = {{run.ranks.size() > kMostListedRanks ? "Rank (those that wait most)" : "Rank",
                "Host", "Step", "Waiting", "Ready P50", "P95", "P99", "Mean fetch", "Fill",
                "Attention cost / mean"}};
  for (const auto* entry : largest(run.ranks, kMostListedRanks,
                                   [](const auto& rank) { return rank.timing.stall_ratio(); })) {
    const auto& [number, rank] = *entry;
    rows.push_back(
        {std::to_string(number), printable(fmt::format("{}", fmt::join(rank.hosts, ", "))),
         format_count(rank.step), percent(rank.timing.stall_ratio()),
         time_span(rank.timing.ready.p50), time_span(rank.timing.ready.p95),
         time_span(rank.timing.ready.p99), time_span(rank.fetches.mean()),
         percent(share_of(rank.tokens, rank.tokens + rank.padding)),
         fmt::format("{:.3f}", share_of(rank.attention_cost, rank.tokens * usual_cost))});
  }
  return table(rows, 2);
}

std::string batches_section(const Summary& run, const Timeline& timeline) {
  const Plot fill{"Fill",
                  {over_time("", timeline,
                             [](const Timeline::Bin& bin) -> std::optional<double> {
                               if (bin.tokens + bin.padding == 0) return std::nullopt;
                               return bin.tokens / (bin.tokens + bin.padding);
                             })},
                  percent};
  Rows shapes = {{"A rank's batch", "Batches", "Fill"}};
  for (const auto& [size, shape] : run.consumed.shapes) {
    shapes.push_back({fmt::format("{} × {}", whole_number(size.second), whole_number(size.first)),
                      whole_number(shape.batches),
                      percent(share_of(shape.tokens, shape.batches * size.first * size.second))});
  }
  return "<h2>Batches</h2>\n" + plots(line_plot(fill, timeline.bin_seconds) + rank_plot(run)) +
         rank_table(run) + table(shapes);
}

std::string samples_section(const Summary& run) {
  const Consumed& consumed = run.consumed;
  Plot lengths{"Segments, by their least length", {Series()}, short_number};
  std::vector<std::string> labels;
  for (const auto& [below, segments] : consumed.lengths) {
    labels.push_back(whole_number(below / 2));
    lengths.series.front().values.emplace_back(segments);
  }
  return "<h2>Samples</h2>\n" +
         tiles({{short_number(consumed.segments), "segments"},
                {whole_number(share_of(consumed.tokens, consumed.segments)),
                 "tokens in the mean one"},
                {whole_number(consumed.over_long), "over-long documents"},
                {percent(share_of(consumed.repeats, consumed.segments)), "repeats"},
                {format_count(run.damage.count), "masked as damaged"}}) +
         plots(column_plot(lengths, labels));
}

std::string media_section(const Summary& run) {
  const Decoded& decoded = run.consumed.decoded;
  if (decoded.items() == 0) return "";
  return "<h2>Media</h2>\n" +
         tiles({{short_number(decoded.images), "images"},
                {short_number(decoded.videos), "videos"},
                {short_number(decoded.sounds), "sounds"},
                {percent(share_of(decoded.node_items, decoded.items())), "decoded by nodes"},
                {percent(share_of(decoded.returned_items, decoded.items())),
                 "declined or late there"},
                {format_count(run.replaced.count), "replaced"}});
}

std::string source_plots(const Summary& run) {
  Plot shares{run.consumed.is_by_samples ? "Share of the samples" : "Share of the tokens",
              {{"weight"}, {"exposure"}},
              percent};
  std::vector<std::string> names;
  for (const auto* entry : largest(run.sources, kMostPlottedSources, [](const SourceLog& source) {
         return std::max(source.tokens, source.due_tokens);
       })) {
    names.push_back(printable(entry->first));
    shares.series[0].values.emplace_back(share_of(entry->second.due_tokens, run.consumed.drawn));
    shares.series[1].values.emplace_back(share_of(entry->second.tokens, run.consumed.drawn));
  }
  Plot latency{"Time for a fetch", {{"P50"}, {"P95"}, {"P99"}}, time_span};
  std::vector<std::string> slowest;
  for (const auto* entry : largest(run.sources, kMostPlottedSources, [](const SourceLog& source) {
         return source.reads.latency.p99;
       })) {
    slowest.push_back(printable(entry->first));
    latency.series[0].values.emplace_back(entry->second.reads.latency.p50);
    latency.series[1].values.emplace_back(entry->second.reads.latency.p95);
    latency.series[2].values.emplace_back(entry->second.reads.latency.p99);
  }
  return plots(bar_plot(shares, names) + bar_plot(latency, slowest));
}

std::string sources_section(const Summary& run) {
  Rows mixture = {{"Source", "Weight", "Exposure",
                   run.consumed.is_by_samples ? "Samples" : "Tokens", "Epochs", "Fetched",
                   "Cache hits", "Fallbacks"}};
  Rows fetches = {
      {"Source", "Fetch P50", "P95", "P99", "Requests", "Retries", "429", "5xx", "Failures"}};
  for (const auto& [name, source] : run.sources) {
    const Reads& reads = source.reads;
    mixture.push_back({printable(name), percent(share_of(source.due_tokens, run.consumed.drawn)),
                       percent(share_of(source.tokens, run.consumed.drawn)),
                       whole_number(source.tokens), fmt::format("{:.2f}", source.epochs),
                       byte_size(reads.fetched_bytes), byte_size(reads.hit_bytes),
                       whole_number(reads.fallbacks)});
    fetches.push_back({printable(name), time_span(reads.latency.p50), time_span(reads.latency.p95),
                       time_span(reads.latency.p99), whole_number(reads.requests),
                       whole_number(reads.retries), whole_number(reads.throttled),
                       whole_number(reads.server_errors), whole_number(reads.failures)});
  }
  return "<h2>Sources</h2>\n" + source_plots(run) + table(mixture) + table(fetches) +
         "<p class=\"soft\">Quantiles and jitter are those of the worst process.</p>\n";
}

std::string plain(const Json& value) {
  return printable(value.is_string() ? value.get<std::string>() : dump_json(value));
}

std::string method_section(const Summary& run) {
  std::string result =
      "<h2 id=\"method\">Method</h2>\n<p>Runs with equal digests have the same "
      "batch at every step. An ablation should quote the whole record.</p>\n";
  for (const Method& method : run.methods) {
    const Json& record = method.record.json();
    Rows settings = {{"Setting", "Value"}};
    for (const auto& item : record.items()) {
      if (item.key() != "sources" && item.key() != "digest" && !item.value().is_null())
        settings.push_back({printable(item.key()), plain(item.value())});
    }
    const std::vector<std::string> columns = {"place",         "fingerprint", "tokenizer",
                                              "chat_template", "documents",   "tokens"};
    Rows sources = {
        {"Source", "Place", "Fingerprint", "Tokenizer", "Chat template", "Documents", "Tokens"}};
    for (const auto& source : record["sources"].items()) {
      auto& row = sources.emplace_back(1, printable(source.key()));
      for (const std::string& key : columns)
        row.push_back(plain(source.value().value(key, Json(""))));
    }
    result += fmt::format(
        "<h3>Digest {}</h3>\n<p class=\"soft\">From step {}, at {}.</p>\n{}{}<pre>{}</pre>\n",
        escape(printable(method.digest)), format_count(method.first_step), date_of(method.time),
        table(settings, 2), table(sources, 5), escape(dump_json(record)));
  }
  return result;
}

}  // namespace

std::string page_of(std::string_view place, const Summary& summary,
                    const std::vector<Check>& diagnosis) {
  const Timeline timeline = timeline_of(summary);
  const std::string head = fmt::format(
      "<h1>Headrace run report</h1>\n<p class=\"soft\">{}: {} tokens on {}, in {} from {}.</p>\n",
      escape(printable(place)), whole_number(summary.consumed.tokens),
      counted(summary.ranks.size(), "rank"), time_span(summary.seconds()),
      date_of(summary.first_time));
  return document("Headrace run report", head + diagnosis_section(summary, diagnosis) +
                                             training_section(summary, timeline) +
                                             batches_section(summary, timeline) +
                                             samples_section(summary) + media_section(summary) +
                                             sources_section(summary) + method_section(summary));
}

}  // namespace headrace::report
