// Reads a contract from a recipe's tables, and from the text that a state keeps of them.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "media/contract.h"

namespace headrace::media {
namespace {

constexpr uint32_t kLongestResultSide = 16'384;
constexpr uint32_t kMostItemTokens = 1U << 22U;
constexpr size_t kMostListed = 256;

using Keys = std::initializer_list<std::string_view>;

// Tables that lie over one another, the last on top.
class Layers {
 public:
  explicit Layers(std::span<const Field> tables) : tables_(tables.begin(), tables.end()) {}

  bool empty() const { return tables_.empty(); }
  const Field& top() const { return tables_.back(); }

  std::optional<Field> find(std::string_view key) const { return find_one({key}).second; }

  // Of keys that exclude each other, the one in the highest table that has any.
  std::pair<std::string_view, std::optional<Field>> find_one(Keys keys) const {
    for (size_t level = tables_.size(); level-- > 0;) {
      std::pair<std::string_view, std::optional<Field>> found;
      for (const std::string_view key : keys) {
        const std::optional<Field> field = tables_[level].find(key);
        if (field && found.second) throw field->complaint(fmt::format("excludes {}", found.first));
        if (field) found = {key, field};
      }
      if (found.second) return found;
    }
    return {};
  }

  Layers table(std::string_view key, Keys allowed) const {
    Layers inner({});
    for (const Field& outer : tables_) {
      if (const auto found = outer.find(key)) inner.tables_.push_back(*found);
    }
    for (const Field& table : inner.tables_) table.allow_only(allowed);
    return inner;
  }

  uint32_t integer(std::string_view key, uint32_t absent, uint32_t least, uint32_t most) const {
    const auto field = find(key);
    return field ? static_cast<uint32_t>(field->integer(least, most)) : absent;
  }

  bool boolean(std::string_view key, bool absent) const {
    const auto field = find(key);
    return field ? field->boolean() : absent;
  }

  // Its number among `names`; 0 if it is absent.
  uint8_t choice(std::string_view key, Keys names) const {
    const auto field = find(key);
    return field ? choice_of(*field, names) : 0;
  }

  static uint8_t choice_of(const Field& field, Keys names) {
    std::string name = lower_case(field.text());
    std::ranges::replace(name, '-', '_');
    if (name == "centre") name = "center";
    const auto* const found = std::ranges::find(names, name);
    if (found != names.end()) return static_cast<uint8_t>(found - names.begin());
    throw field.complaint(
        fmt::format("must be one of '{}', not {}", fmt::join(names, "', '"), quote(field.text())));
  }

  void refuse(std::string_view key, std::string_view reason) const {
    if (const auto field = top().find(key)) throw field->complaint(reason);
  }

 private:
  std::vector<Field> tables_;
};

// One multiplication and its rounding are the same on every machine.
uint64_t read_scaled(const Field& field, double least, double most, uint64_t unit) {
  const double value = field.number();
  if (std::isnan(value) || value < least || value > most)
    throw field.complaint(fmt::format("must be from {} to {}", least, most));
  return static_cast<uint64_t>(std::llround(value * static_cast<double>(unit)));
}

void read_range(const std::optional<Field>& field, double least, double most,
                std::array<uint64_t, 2>& range) {
  if (!field) return;
  const std::vector<Field> ends = field->elements();
  if (ends.size() != 2) throw field->complaint("must be two numbers, the least and the most");
  range = {read_scaled(ends[0], least, most, kUnit), read_scaled(ends[1], least, most, kUnit)};
  if (range[0] > range[1]) throw field->complaint("must have the smaller number first");
}

// A lone value stands for a list of one.
std::vector<Field> listed(const Field& field) {
  std::vector<Field> values = field.json().is_array() ? field.elements() : std::vector{field};
  if (values.size() > kMostListed)
    throw field.complaint(fmt::format("has more than {} entries", kMostListed));
  return values;
}

std::optional<std::vector<uint32_t>> read_ids(const std::optional<Field>& field) {
  if (!field) return std::nullopt;
  std::vector<uint32_t> ids;
  for (const Field& id : listed(*field)) ids.push_back(static_cast<uint32_t>(id.integer(0, ~0U)));
  return ids;
}

std::optional<std::vector<std::string>> read_patterns(const std::optional<Field>& field) {
  if (!field) return std::nullopt;
  std::vector<std::string> patterns;
  for (const Field& pattern : listed(*field)) patterns.push_back(pattern.text());
  return patterns;
}

Size read_size(const Field& field) {
  const std::vector<Field> sides = listed(field);
  if (sides.empty() || sides.size() > 2)
    throw field.complaint("must be a side, or [height, width]");
  return {static_cast<uint32_t>(sides.front().integer(1, kLongestResultSide)),
          static_cast<uint32_t>(sides.back().integer(1, kLongestResultSide))};
}

void read_sizes(const Layers& table, PictureRule& rule) {
  const auto [key, field] = table.find_one({"size", "aspect_buckets", "max_pixels"});
  if (!field) {
    throw table.top()
        .complaint("needs a size, aspect_buckets or max_pixels")
        .with_hint("as in `size = 224`");
  }
  if (key == "max_pixels") {
    const uint64_t patch = std::max(rule.patch, 1U);
    rule.max_pixels = field->integer(patch * patch, kMostImagePixels);
    return;
  }
  for (const Field& size : key == "size" ? std::vector{*field} : field->elements()) {
    const Size& added = rule.sizes.emplace_back(read_size(size));
    if (rule.patch != 0 && (added.height % rule.patch != 0 || added.width % rule.patch != 0))
      throw size.complaint(fmt::format("must be in whole patches of {}", rule.patch));
  }
  if (rule.sizes.empty() || rule.sizes.size() > kMostAspects)
    throw field->complaint(fmt::format("must have 1 to {} sizes", kMostAspects));
}

PictureRule read_picture(const Layers& table) {
  PictureRule rule;
  if (const auto [key, cost] = table.find_one({"tokens", "patch"}); cost) {
    (key == "tokens" ? rule.tokens : rule.patch) =
        static_cast<uint32_t>(cost->integer(1, key == "tokens" ? kMostItemTokens : 1024));
  }
  read_sizes(table, rule);
  rule.crop =
      static_cast<Crop>(table.choice("crop", {"center", "random", "random_resized", "none"}));
  if (rule.sizes.empty() && !table.find("crop")) rule.crop = Crop::kNone;
  if (rule.crop != Crop::kRandomResized) {
    for (const char* key : {"scale", "ratio"})
      table.refuse(key, "goes with crop = 'random_resized'");
  }
  if (rule.crop > Crop::kRandom) table.refuse("resize", "goes with crop = 'center' or 'random'");
  uint32_t shorter = 1;
  for (const Size& size : rule.sizes)
    shorter = std::max(shorter, std::min(size.height, size.width));
  rule.resize = table.integer("resize", 0, shorter, kLongestResultSide);
  read_range(table.find("scale"), 0.001, 1, rule.scale);
  read_range(table.find("ratio"), 0.05, 20, rule.ratio);
  if (const auto flip = table.find("flip")) {
    rule.flip = flip->json().is_boolean() ? static_cast<uint64_t>(flip->boolean()) * kUnit / 2
                                          : read_scaled(*flip, 0, 1, kUnit);
  }
  rule.filter = static_cast<Filter>(table.choice("filter", {"bilinear", "bicubic"}));
  return rule;
}

WindowRule read_window(const Layers& table) {
  const auto seconds = table.find("window_seconds");
  if (!seconds) {
    table.refuse("windows", "goes with window_seconds");
    return {};
  }
  return {read_scaled(*seconds, 0.001, 3600, kSecond),
          static_cast<Windows>(table.choice("windows", {"random", "first", "center", "all"}))};
}

VideoRule read_video(const Layers& table) {
  VideoRule rule{read_picture(table), read_window(table)};
  const auto fps = table.find("fps");
  if (fps) rule.fps = read_scaled(*fps, 0.001, 1000, kUnit);
  rule.frames = table.integer("frames", fps ? 256 : rule.frames, 1, 16'384);
  rule.samples_randomly = table.choice("sampling", {"uniform", "random"}) == 1;
  rule.has_sound = table.boolean("sound", false);
  return rule;
}

AudioRule read_audio(const Layers& table) {
  AudioRule rule{read_window(table)};
  rule.rate = table.integer("rate", rule.rate, 1000, kHighestRate);
  rule.channels = table.integer("channels", 1, 1, 8);
  const auto [key, cost] = table.find_one({"tokens", "tokens_per_second"});
  if (cost && key == "tokens")
    rule.tokens = static_cast<uint32_t>(cost->integer(1, kMostItemTokens));
  else if (cost)
    rule.tokens_per_second = read_scaled(*cost, 0.001, 100'000, kUnit);
  return rule;
}

Framing read_framing(const Layers& table, bool has_loss) {
  Framing framing{.begin = read_ids(table.find("begin")).value_or(std::vector<uint32_t>()),
                  .end = read_ids(table.find("end")).value_or(std::vector<uint32_t>()),
                  .token_id = table.integer("token_id", 0, 0, ~0U),
                  .pad_to = table.integer("pad_to", 1, 1, 4096),
                  .has_loss = table.boolean("loss", has_loss)};
  framing.has_boundary_loss = table.boolean("boundary_loss", framing.has_loss);
  framing.is_bidirectional = table.choice("attention", {"causal", "full"}) == 1;
  if (const auto sees = table.find("sees")) {
    framing.sees = 0;
    for (const Field& name : listed(*sees))
      framing.sees |= static_cast<uint8_t>(
          2U << Layers::choice_of(name, {"text", "image", "video", "audio", "action"}));
  }
  return framing;
}

void check_cost(const Layers& table, bool has_cost, std::string_view keys,
                const Contract& contract) {
  if (has_cost && contract.row_tokens != 0 && !table.find("token_id"))
    throw table.top().complaint("needs a token_id, to stand for an item's tokens in the row");
  if (!has_cost && !contract.row_tokens) {
    throw table.top()
        .complaint(fmt::format("needs {}, for what an item costs in a row", keys))
        .with_hint("with packing = 'sample', each sample has a row and needs none");
  }
}

void read_items(const Layers& root, Contract& contract) {
  const Layers image =
      root.table("image", {"size", "aspect_buckets", "max_pixels", "resize", "crop", "scale",
                           "ratio", "flip", "filter", "tokens", "patch", "token_id", "begin", "end",
                           "pad_to", "loss", "boundary_loss", "attention", "sees"});
  const Layers video =
      root.table("video", {"size",   "aspect_buckets", "max_pixels",     "resize",    "crop",
                           "scale",  "ratio",          "flip",           "filter",    "frames",
                           "fps",    "sampling",       "window_seconds", "windows",   "sound",
                           "tokens", "patch",          "token_id",       "begin",     "end",
                           "pad_to", "loss",           "boundary_loss",  "attention", "sees"});
  const Layers audio =
      root.table("audio", {"rate", "channels", "window_seconds", "windows", "tokens",
                           "tokens_per_second", "token_id", "begin", "end", "pad_to", "loss",
                           "boundary_loss", "attention", "sees"});
  if (!image.empty()) {
    const PictureRule& rule = contract.image.emplace(read_picture(image));
    check_cost(image, rule.tokens + rule.patch > 0, "tokens or patch", contract);
  }
  if (!video.empty()) {
    const VideoRule& rule = contract.video.emplace(read_video(video));
    check_cost(video, rule.picture.tokens + rule.picture.patch > 0, "tokens or patch", contract);
    if (rule.has_sound && audio.empty())
      throw video.top().complaint("has sound, so it needs [media.audio]");
  }
  if (!audio.empty()) {
    const AudioRule& rule = contract.audio.emplace(read_audio(audio));
    check_cost(audio, rule.tokens + rule.tokens_per_second > 0, "tokens or tokens_per_second",
               contract);
  }
  const Keys of_tokens = {"begin", "end", "pad_to", "loss", "boundary_loss", "attention", "sees"};
  contract.framings = {Framing(),
                       read_framing(root.table("text", of_tokens), true),
                       read_framing(image, false),
                       read_framing(video, false),
                       read_framing(audio, false),
                       read_framing(root.table("action", of_tokens), true)};
}

}  // namespace

Contract read_contract(std::span<const Field> tables, std::optional<uint32_t> row_tokens) {
  for (const Field& table : tables) {
    table.allow_only({"image", "video", "audio", "text", "action", "begin", "end", "fields", "keep",
                      "no_loss", "replace_budget"});
  }
  const Layers root(tables);
  Contract contract{
      .begin = read_ids(root.find("begin")),
      .end = read_ids(root.find("end")),
      .fields = read_patterns(root.find("fields")),
      .keep = read_patterns(root.find("keep")),
      .no_loss = read_patterns(root.find("no_loss")).value_or(std::vector<std::string>()),
      .row_tokens = row_tokens};
  read_items(root, contract);
  return contract;
}

std::string encode_contract(std::span<const Field> tables, const Contract& contract) {
  Json root = {{"tables", Json::array()},
               {"by_modality", contract.is_by_modality},
               {"by_aspect", contract.is_by_aspect}};
  if (contract.row_tokens) root["row_tokens"] = *contract.row_tokens;
  for (const Field& table : tables)
    root["tables"].emplace_back(table.json()).erase("replace_budget");
  return dump_json(root);
}

std::string with_row_of(std::string_view like, std::string_view text) {
  const std::optional<uint32_t> row_tokens = decode_contract(like).row_tokens;
  if (!row_tokens || !decode_contract(text).row_tokens) return std::string(text);
  Json root = Json::parse(text);
  root["row_tokens"] = *row_tokens;
  return dump_json(root);
}

Contract decode_contract(std::string_view text) {
  const Field root = Field::parse(text, "the media contract", Code::kState);
  std::optional<uint32_t> row_tokens;
  if (const auto field = root.find("row_tokens"))
    row_tokens = static_cast<uint32_t>(field->integer(0, kMostItemTokens));
  Contract contract = read_contract(listed(root["tables"]), row_tokens);
  contract.is_by_modality = root["by_modality"].boolean();
  contract.is_by_aspect = root["by_aspect"].boolean();
  return contract;
}

}  // namespace headrace::media
