#include "loader/metrics.h"

#include <array>
#include <nlohmann/json.hpp>

namespace headrace {
namespace {

using Labels = std::map<std::string, std::string>;

struct Entry {
  const char* name;
  const char* path;  // To a number, or to quantiles.
  const char* help;
};

constexpr auto kOfRank = std::to_array<Entry>({
    {"step", "/step", "The next step"},
    {"batches_total", "/batches", "Batches taken"},
    {"tokens_total", "/tokens", "Tokens that are not padding"},
    {"loss_tokens_total", "/loss_tokens", "Labels that are not ignored"},
    {"padding_total", "/padding", "Tokens of padding"},
    {"segments_total", "/samples/segments", "Stretches of documents"},
    {"segment_length", "/samples/lengths", "Tokens in a segment"},
    {"over_long_total", "/samples/over_long", "Documents longer than a row"},
    {"repeats_total", "/samples/repeats", "Segments after their source's first epoch"},
    {"damaged_total", "/samples/damaged", "Segments masked as damaged"},
    {"replaced_total", "/media/replaced", "Samples that could not be decoded"},
    {"images_total", "/media/images", "Images decoded"},
    {"videos_total", "/media/videos", "Windows of video decoded"},
    {"sounds_total", "/media/sounds", "Windows of sound decoded"},
    {"decode_seconds_total", "/media/decode_seconds", "Time decoding on this rank's threads"},
    {"node_items_total", "/media/node_items", "Items that nodes decoded"},
    {"returned_items_total", "/media/returned_items",
     "Items that nodes declined or were late with"},
    {"ready_seconds", "/batching/ready_seconds", "Time to fetch and build a batch"},
    {"attention_cost_total", "/batching/attention_cost", "The squares of the segments' lengths"},
    {"running_seconds_total", "/training/seconds", "Time since the first batch"},
    {"start_seconds_total", "/training/start_seconds", "Time waiting for first batches"},
    {"stall_seconds_total", "/training/stall_seconds", "Time waiting, after the first batch"},
    {"step_seconds", "/training/step_seconds", "Time from one batch to the next"},
    {"step_jitter", "/training/step_jitter", "That time's standard deviation over its mean"},
});

constexpr auto kOfSource = std::to_array<Entry>({
    {"source_weight", "/weight", "The share of the tokens that the recipe gave it"},
    {"source_exposure", "/exposure", "The share of the tokens that it had"},
    {"source_tokens_total", "/tokens", "Its tokens"},
    {"source_epochs", "/epochs", "How far the run has read it"},
    {"source_failures_total", "/failures", "Reads that failed or were damaged"},
    {"source_fetch_seconds", "/fetch_seconds", "Time for one read of its store"},
    {"source_requests_total", "/requests", "HTTP requests"},
    {"source_retries_total", "/retries", "Requests tried again"},
    {"source_hedges_total", "/hedges", "Second requests for a slow answer"},
    {"source_throttled_total", "/throttled", "Answers of 429"},
    {"source_server_errors_total", "/server_errors", "Answers of 5xx"},
    {"source_hit_bytes_total", "/hit_bytes", "Bytes from the host cache"},
    {"source_fetched_bytes_total", "/fetched_bytes", "Bytes from a remote store"},
    {"source_fallbacks_total", "/fallbacks", "Fetches that a failing cache disk could not take"},
});

constexpr auto kOfShape = std::to_array<Entry>({
    {"shape_batches_total", "/batches", "Batches of one shape"},
    {"shape_fill", "/fill", "Their share that is not padding"},
});

template <size_t kCount>
void add(const std::array<Entry, kCount>& entries,
         const std::vector<std::pair<Labels, const Json*>>& items, std::vector<Metric>& metrics) {
  for (const auto& [name, path, help] : entries) {
    Metric& metric = metrics.emplace_back(Metric{std::string("headrace_loader_") + name, help});
    const Json::json_pointer pointer(path);
    for (const auto& [labels, item] : items) {
      if (!item->contains(pointer)) continue;
      const Json& value = item->at(pointer);
      if (value.is_number()) metric.samples.push_back({labels, value});
      if (!value.is_object()) continue;
      metric.samples.push_back(
          {labels,
           value.at("total"),
           value.at("count"),
           {{0.5, value.at("p50")}, {0.95, value.at("p95")}, {0.99, value.at("p99")}}});
    }
  }
}

}  // namespace

std::vector<Metric> metrics_of(const Json& stats) {
  const std::string rank = stats["rank"].dump();
  std::vector<std::pair<Labels, const Json*>> sources;
  for (const auto& source : stats["sources"].items()) {
    sources.emplace_back(Labels{{"rank", rank}, {"source", source.key()}}, &source.value());
  }
  std::vector<std::pair<Labels, const Json*>> shapes;
  for (const Json& shape : stats["batching"]["shapes"]) {
    shapes.emplace_back(
        Labels{
            {"rank", rank}, {"rows", shape["rows"].dump()}, {"seq_len", shape["seq_len"].dump()}},
        &shape);
  }
  std::vector<Metric> metrics;
  add(kOfRank, {{Labels{{"rank", rank}}, &stats}}, metrics);
  add(kOfSource, sources, metrics);
  add(kOfShape, shapes, metrics);
  return metrics;
}

}  // namespace headrace
