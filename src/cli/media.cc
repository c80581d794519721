#include "cli/media.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/workers.h"
#include "dataset/media/describe_media.h"
#include "dataset/media/index_file.h"
#include "dataset/media/verify_media.h"

namespace headrace {
namespace {

constexpr unsigned kFilesAtOnce = 64;

std::string format_seconds(uint64_t time_us) {
  return fmt::format("{:.1f} s", static_cast<double>(time_us) / media::kSecond);
}

std::string summary_of(const PartStatistics& parts) {
  std::string text = format_count(parts.count);
  if (parts.problems > 0) text += fmt::format(" ({} unreadable)", format_count(parts.problems));
  const auto add = [&](const char* name, const char* label, std::string (*format)(uint64_t),
                       bool has_total) {
    const auto found = parts.spreads.find(name);
    if (found == parts.spreads.end() || found->second.most == 0) return;
    const Spread& spread = found->second;
    text += fmt::format("; {}{}", label, format(spread.least));
    if (spread.most != spread.least) text += " to " + format(spread.most);
    if (has_total && parts.count > 1) text += fmt::format(", {} in all", format(spread.total));
  };
  add("bytes", "", format_size, true);
  add("width", "width ", format_count, false);
  add("height", "height ", format_count, false);
  add("duration_us", "", format_seconds, true);
  add("rate", "rate ", format_count, false);
  add("tokens", "tokens ", format_count, false);
  return text;
}

void print_media(const MediaDataset& dataset) {
  const MediaManifest& manifest = dataset.manifest();
  std::vector<std::vector<std::string>> table = {
      {"kind", "media dataset"},
      {"samples",
       fmt::format("{} in {}", format_count(manifest.samples), counted(manifest.files, "file"))},
      {"tokens", format_count(manifest.tokens)}};
  for (size_t kind = 0; kind < kPartKindNames.size(); ++kind) {
    if (const PartStatistics& parts = manifest.parts.at(kind); parts.count > 0)
      table.push_back({std::string(kPartKindNames.at(kind)), summary_of(parts)});
  }
  if (const auto& tokenizer = manifest.tokenizer) {
    table.push_back(
        {"tokenizer", fmt::format("{} ({} ids, hash {:.16})", tokenizer->name,
                                  format_count(tokenizer->vocab_size), tokenizer->hash)});
  }
  if (manifest.skipped > 0) table.push_back({"skipped", counted(manifest.skipped, "sample")});
  table.push_back({"fingerprint", manifest.fingerprint});
  print_table(table);
}

}  // namespace

void report_media(const Context& context, std::string_view verb, const std::string& output,
                  const std::vector<std::string>& warnings, ProgressBar& bar) {
  const auto dataset = open_media(context.opener(output), context.opener);
  if (!dataset) throw Error(Code::kChanged, "{}: was removed as soon as it was made", output);
  for (const std::string& warning : warnings) bar.note("warning: " + warning);
  bar.note(fmt::format("{} {} and {} in {}: {}", verb, counted(dataset->samples(), "sample"),
                       counted(dataset->tokens(), "token"),
                       counted(dataset->manifest().files, "file"), output));
  const uint64_t texts =
      dataset->count_of(media::PartKind::kText) + dataset->count_of(media::PartKind::kSubtitles);
  if (texts > 0 && !dataset->tokenizer())
    bar.note(fmt::format("Without --tokenizer, {} got no tokens.", counted(texts, "text")));
  if (!context.json) return;
  Json result = describe(*dataset);
  result["warnings"] = warnings;
  print_json(result);
}

int inspect_media(const Context& context, const MediaDataset& dataset) {
  const std::vector<IndexFileInfo>& files = dataset.manifest().index;
  parallel_for(files.size(), dataset.place().is_far() ? kFilesAtOnce : 1, [&](size_t number) {
    const media_index::IndexFile of_the_right_size(dataset.place(), number, files[number]);
  });
  if (context.json) {
    print_json(describe(dataset));
  } else {
    print_media(dataset);
  }
  return 0;
}

Json verify_and_report(const Context& context, const MediaDataset& dataset, bool decodes) {
  ProgressBar bar("Verifying", context.quiet);
  const Verdict verdict = verify_media(
      dataset, decodes, [&](uint64_t done, uint64_t total) { bar.update(done, total); });
  bar.clear();
  uint64_t unreadable = 0;
  for (const PartStatistics& parts : dataset.manifest().parts) unreadable += parts.problems;
  const std::string place = printable(dataset.place().key);
  for (const std::string& problem : verdict.problems) print_error(problem, "");
  if (!context.json && !verdict.problems.empty()) {
    fmt::print("{}: damaged: {}\n", place, counted(verdict.problems.size(), "problem"));
  } else if (!context.json) {
    fmt::print("{}: ok: {} match their checksums{}\n", place, format_size(verdict.bytes),
               decodes ? ", and decode" : "");
  }
  if (unreadable > 0)
    bar.note(fmt::format("The index already has {} as unreadable.", counted(unreadable, "part")));
  return {{"place", dataset.place().key},
          {"ok", verdict.problems.empty()},
          {"checksums", true},
          {"bytes", verdict.bytes},
          {"unreadable", unreadable},
          {"problems", verdict.problems}};
}

}  // namespace headrace
