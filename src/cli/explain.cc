#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/places.h"
#include "cli/terminal.h"

namespace headrace {
namespace {

Json items_of(const ExplainedSample& sample) {
  Json items = Json::array();
  for (const Decoding& item : sample.items) {
    Json& entry = items.emplace_back(as_json(item.job));
    entry.update({{"field", item.sample->sample().parts[item.part].name},
                  {"hash", item.hash},
                  {"transform_version", media::kTransformVersion},
                  {"cost", item.cost},
                  {"problem", item.problem().empty() ? Json() : Json(item.problem())}});
  }
  return items;
}

std::string origin_of(const ExplainedSample& sample) {
  if (sample.items.empty()) return quote(sample.key);
  const Decoding& first = sample.items.front();
  return sample.sample->origin(first.part) +
         (sample.items.size() > 1 ? fmt::format(" and {} more", sample.items.size() - 1) : "");
}

Json as_json(const std::vector<ExplainedSegment>& segments) {
  Json list = Json::array();
  for (const auto& [step, segment, source, origin, sample] : segments) {
    list.push_back({{"step", step},
                    {"row", segment.row},
                    {"start", segment.start},
                    {"source", source},
                    {"document", segment.document},
                    {"offset", segment.offset},
                    {"length", segment.length},
                    {"epoch", segment.epoch},
                    {"origin", origin ? origin->json() : Json()}});
    if (sample)
      list.back().update({{"key", sample->key},
                          {"origin", sample->sample->origin_json()},
                          {"items", items_of(*sample)}});
  }
  return list;
}

void print_segments(const std::vector<ExplainedSegment>& segments) {
  std::vector<std::vector<std::string>> table = {
      {"step", "row", "start", "length", "document", "offset", "epoch", "origin"}};
  for (const auto& [step, segment, source, origin, sample] : segments) {
    table.push_back({std::to_string(step), std::to_string(segment.row),
                     std::to_string(segment.start), std::to_string(segment.length),
                     fmt::format("{}:{}", source, segment.document), std::to_string(segment.offset),
                     std::to_string(segment.epoch), origin ? origin->text() : ""});
    if (sample) table.back().back() = origin_of(*sample);
  }
  print_table(table);
}

void explain_document(const Context& context, const ExplainArguments& arguments,
                      const std::string& typed) {
  const size_t colon = typed.rfind(':');
  if (colon == std::string::npos) {
    throw Error(Code::kUsage, "--document takes SOURCE:NUMBER, such as web:1234, not {}",
                quote(typed));
  }
  const std::string source = typed.substr(0, colon);
  const uint64_t document = parse_count("--document", typed.substr(colon + 1));
  Explainer run = open_run(context, arguments.recipe);
  const std::vector<ExplainedSegment> segments = run.document(source, document, arguments.epochs);
  const uint32_t number = run.number_of(source);
  const std::optional<uint64_t> end = steps_of(run.plan(), run.recipe());
  const bool complete = run.plan().epochs_before(number, end.value_or(kMostRows)) <=
                        static_cast<double>(arguments.epochs);
  if (context.json) {
    Json steps = Json::array();
    for (const ExplainedSegment& segment : segments) {
      if (steps.empty() || steps.back() != segment.step) steps.push_back(segment.step);
    }
    Json origin;
    if (const auto line = run.origin_of(number, document)) origin = line->json();
    if (const Source& own = *run.sources()[number]; own.is_media())
      origin = own.media()->dataset().open(document)->origin_json();
    print_json({{"source", source},
                {"document", document},
                {"origin", origin},
                {"steps", steps},
                {"complete", complete},
                {"segments", as_json(segments)}});
    return;
  }
  if (!segments.empty()) print_segments(segments);
  ProgressBar notes("", context.quiet);
  if (!complete) {
    notes.note(fmt::format("The run goes on past the {} searched; see --epochs.",
                           counted(arguments.epochs, "epoch")));
  } else if (segments.empty()) {
    notes.note("The run does not read this document.");
  }
}

}  // namespace

int run_explain(const Context& context, const ExplainArguments& arguments) {
  if (arguments.document) {
    explain_document(context, arguments, *arguments.document);
    return 0;
  }
  if (!arguments.step) throw Error(Code::kUsage, "explain needs --step N or --document SOURCE:N");
  Explainer run = open_run(context, arguments.recipe);
  const std::vector<ExplainedSegment> segments = run.step(*arguments.step);
  const bool is_skipped = run.run().first_unskipped(*arguments.step) != *arguments.step;
  if (context.json) {
    print_json(
        {{"step", *arguments.step}, {"skipped", is_skipped}, {"segments", as_json(segments)}});
  } else {
    print_segments(segments);
    if (is_skipped) ProgressBar("", context.quiet).note("The run skips this step.");
  }
  return 0;
}

}  // namespace headrace
