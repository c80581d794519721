#include "checkpoint/import.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "base/workers.h"
#include "checkpoint/catalog.h"
#include "checkpoint/saver.h"

namespace headrace::checkpoint {
namespace {

constexpr uint64_t kLargestIndexBytes = 256 * kMiB;
constexpr uint64_t kLargestConfigBytes = 16 * kMiB;

void read_index(const Place& index, Origin& origin) {
  const Field root =
      Field::parse(without_bom(index.read(kLargestIndexBytes)), index.key, Code::kInvalid);
  std::set<std::string> files;
  for (const auto& [tensor, file] : root["weight_map"].members()) {
    if (file.text().empty() || file.text().find('/') != std::string::npos) {
      throw file.complaint("must name a file beside the index");
    }
    files.insert(file.text());
    origin.promised.push_back(tensor);
  }
  origin.files.assign(files.begin(), files.end());
}

// Returns whether there is a model called STEM.EXTENSION, whole or with an index.
bool find_model(const std::set<std::string>& names, const std::string& name, Origin& origin) {
  if (names.contains(name)) {
    origin.files = {name};
  } else if (names.contains(name + ".index.json")) {
    read_index(origin.folder / (name + ".index.json"), origin);
  }
  return !origin.files.empty();
}

bool is_safetensors(std::string_view name) { return lower_case(name).ends_with(".safetensors"); }

void find_files(const std::set<std::string>& names, Origin& origin) {
  if (names.contains(".metadata")) {
    origin.format = Origin::Format::kDcp;
    return;
  }
  if (find_model(names, "model.safetensors", origin)) return;
  // macOS leaves a "._" file beside each that it copies.
  std::ranges::copy_if(names, std::back_inserter(origin.files), [](const std::string& name) {
    return is_safetensors(name) && !name.starts_with('.');
  });
  for (const std::string& name : origin.files) {
    const size_t of = name.rfind("-of-");
    const auto count =
        of == std::string::npos ? std::nullopt : number_in(name.substr(of), "-of-", ".safetensors");
    if (count.value_or(origin.files.size()) != origin.files.size()) {
      throw Error(Code::kInvalid, "{}: is one of {} files, and the folder has {}",
                  (origin.folder / name).key, count.value_or(0), origin.files.size());
    }
  }
  if (!origin.files.empty()) return;
  origin.format = Origin::Format::kTorch;
  if (find_model(names, "pytorch_model.bin", origin)) return;
  throw Error(Code::kInvalid, "{}: has no safetensors, no pytorch_model.bin and no DCP .metadata",
              origin.folder.key)
      .with_hint("give a Hugging Face folder, a DCP folder, or one file of tensors");
}

struct Located {
  std::shared_ptr<Reader> file;
  uint64_t begin;
};

// Neighbours in both the file and the memory are one read.
void read_fills(std::span<const Located> pieces, std::span<const Fill> fills) {
  std::vector<std::pair<Located, std::span<char>>> reads;
  for (const Fill& fill : fills) {
    const Located from{pieces[fill.piece].file, pieces[fill.piece].begin + fill.offset};
    if (!reads.empty() && fill.into.data() != fill.segment.data()) {
      auto& [last, into] = reads.back();
      if (last.file == from.file && last.begin + into.size() == from.begin &&
          into.data() + into.size() == fill.into.data()) {
        into = {into.data(), into.size() + fill.into.size()};
        continue;
      }
    }
    reads.emplace_back(from, fill.into);
  }
  parallel_for(reads.size(), 16, [&](size_t number) {
    const auto& [from, into] = reads[number];
    from.file->read(from.begin, into);
    from.file->check_unchanged();
  });
}

}  // namespace

Origin find_origin(const Place& source) {
  const auto found = source.stat();
  if (!found) throw Error(Code::kNotFound, "{}: does not exist", source.key);
  if (!found->is_folder) {
    return {.format = is_safetensors(source.name()) ? Origin::Format::kSafetensors
                                                    : Origin::Format::kTorch,
            .folder = source.parent(),
            .files = {std::string(source.name())}};
  }
  if (has_checkpoints(source)) {
    throw Error(Code::kUsage, "{}: is a Headrace checkpoint already", source.key)
        .with_hint("restore from it as it is, or copy it with `headrace cp -r`");
  }
  Origin origin{.folder = source};
  std::set<std::string> names;
  for (const ObjectInfo& file : source.store->list(source.key)) {
    if (!file.is_folder) names.insert(file.key.substr(file.key.rfind('/') + 1));
  }
  find_files(names, origin);
  for (const char* name : {"config.json", "generation_config.json"}) {
    if (names.contains(name)) origin.configs[name] = read_config(source / name);
  }
  return origin;
}

std::string read_config(const Place& file) {
  std::string text(without_bom(file.read(kLargestConfigBytes)));
  if (has_wide_bom(text))
    throw Error(Code::kInvalid, "{}: is UTF-16 or UTF-32, not UTF-8", file.key);
  // Python writes these, and reads them, though JSON has no such words.
  std::string strict = text;
  for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
    for (size_t at = 0; (at = strict.find(word, at)) != std::string::npos;) {
      strict.replace(at, word.size(), word.size(), '1');
    }
  }
  Field::parse(strict, file.key, Code::kInvalid).members();
  return text;
}

std::optional<uint64_t> step_in(std::string_view name) {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  std::string word = lower_case(name.substr(0, digits));
  if (word.ends_with('-') || word.ends_with('_') || word.ends_with('=')) word.pop_back();
  for (const std::string_view known : {"step", "checkpoint", "ckpt", "iter"}) {
    if (word.ends_with(known)) return number_in(name.substr(digits), "", "");
  }
  return std::nullopt;
}

Foreign open_safetensors(const Origin& origin, const std::string& key) {
  std::vector<std::shared_ptr<Reader>> files(origin.files.size());
  std::vector<std::vector<Stored>> headers(files.size());
  parallel_for(files.size(), 16, [&](size_t number) {
    files[number] = (origin.folder / origin.files[number]).open();
    headers[number] = read_header(*files[number]);
  });
  Snapshot snapshot;
  std::vector<Located> pieces;
  std::map<std::string, size_t> homes;
  for (size_t number = 0; number < files.size(); ++number) {
    const std::string& path = files[number]->info().key;
    for (const Stored& tensor : headers[number]) {
      if (tensor.is_part) {
        throw Error(Code::kInvalid, "{}: has only a part of tensor {}", path, quote(tensor.name));
      }
      if (const auto [home, is_new] = homes.emplace(tensor.name, number); !is_new) {
        throw Error(Code::kInvalid, "{}: has tensor {}, and so has {}", path, quote(tensor.name),
                    quote(origin.files[home->second]))
            .with_hint("import one of the files, or give the folder an index");
      }
      snapshot.pieces.push_back({snapshot.entries.size(), tensor.box});
      snapshot.entries.push_back({.name = fmt::format("{}.{}", key, tensor.name),
                                  .dtype = tensor.dtype,
                                  .shape = tensor.box.size,
                                  .group = group_of(key)});
      pieces.push_back({files[number], tensor.begin});
    }
  }
  for (const std::string& name : origin.promised) {
    if (homes.contains(name)) continue;
    throw Error(Code::kInvalid, "{}: its index lists tensor {}, which no file has",
                origin.folder.key, quote(name));
  }
  return {std::move(snapshot),
          [pieces = std::move(pieces)](std::span<const Fill> fills) { read_fills(pieces, fills); }};
}

Place import_state(Foreign foreign, const Place& place, uint64_t step, const Progress& progress) {
  uint64_t total = 0;
  for (const Piece& piece : foreign.snapshot.pieces)
    total += foreign.snapshot.entries[piece.entry].bytes();
  uint64_t done = 0;
  const Attempt attempt{step, new_run()};
  Saver saver(place, {.memory_bytes = 256 * kMiB});
  std::shared_ptr<Saving> saving;
  try {
    saving = saver.save(attempt, std::move(foreign.snapshot), {}, [&](std::span<const Fill> fills) {
      foreign.source(fills);
      for (const Fill& fill : fills) done += fill.into.size();
      progress(done, total);
    });
  } catch (...) {
    try_briefly([&] { saver.finish(); });  // Lets it remove what it has written.
    throw;
  }
  saving->wait();
  return place / attempt.name();
}

}  // namespace headrace::checkpoint
