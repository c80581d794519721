#include "media/contract.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/checksum.h"

namespace headrace::media {
namespace {

Json ratios_of(const PictureRule& rule, bool is_by_aspect) {
  Json ratios = Json::array();
  if (!is_by_aspect) return ratios;
  for (const Size& size : rule.sizes) {
    const uint32_t common = std::gcd(size.height, size.width);
    ratios.push_back({size.height / common, size.width / common});
  }
  return ratios;
}

Json costs_of(const PictureRule& rule) {
  Json costs = {rule.tokens, rule.patch};
  if (rule.patch == 0) return costs;
  costs.push_back(rule.max_pixels);
  for (const Size& size : rule.sizes) costs.push_back({size.height, size.width});
  return costs;
}

// Where a lone window lies changes no length.
Json costs_of(const WindowRule& rule) { return {rule.length_us, rule.which == Windows::kAll}; }

Json costs_of(const Contract& contract) {
  Json costs = {{"begin", contract.begin ? Json(contract.begin->size()) : Json()},
                {"end", contract.end ? Json(contract.end->size()) : Json()}};
  for (const Framing& framing : contract.framings)
    costs["framings"].push_back({framing.begin.size(), framing.end.size(), framing.pad_to});
  costs["cuts_text"] = !contract.framing(Modality::kText).is_bidirectional;
  if (contract.image) costs["image"] = costs_of(*contract.image);
  if (const auto& video = contract.video)
    costs["video"] = {costs_of(video->picture), costs_of(video->window), video->frames, video->fps};
  if (const auto& audio = contract.audio)
    costs["audio"] = {costs_of(audio->window), audio->tokens, audio->tokens_per_second};
  return costs;
}

std::string shape_of(const PictureRule& rule, bool is_by_aspect) {
  if (rule.sizes.size() > 1 && !is_by_aspect) return "";
  std::string shape;
  for (const Size& size : rule.sizes) shape += fmt::format("{}x{} ", size.height, size.width);
  return shape;
}

}  // namespace

std::string_view name_of(Modality modality) {
  static constexpr std::array<std::string_view, kModalities> kNames = {
      "padding", "text", "image", "video", "audio", "action"};
  return kNames.at(static_cast<size_t>(modality));
}

bool Contract::declares(Kind kind) const {
  if (kind == Kind::kImage) return image.has_value();
  return kind == Kind::kVideo ? video.has_value() : audio.has_value();
}

uint32_t Contract::aspects() const {
  if (!is_by_aspect) return 1;
  return static_cast<uint32_t>(std::max<size_t>(
      {1, image ? image->sizes.size() : 0, video ? video->picture.sizes.size() : 0}));
}

uint32_t Contract::groups() const { return aspects() * (is_by_modality ? 8 : 1); }

std::string Contract::common_shape(Kind kind) const {
  if (kind == Kind::kImage) return image ? shape_of(*image, is_by_aspect) : "";
  if (kind == Kind::kVideo) {
    const std::string frame =
        video && video->fps == 0 ? shape_of(video->picture, is_by_aspect) : "";
    return frame.empty() || !video ? "" : frame + std::to_string(video->frames);
  }
  if (!audio || audio->window.length_us == 0 ||
      (video && video->has_sound && video->window.length_us != audio->window.length_us))
    return "";
  return fmt::format("{} {} {}", audio->channels, audio->rate, audio->window.length_us);
}

bool Contract::expects_one_in_a_row(Kind kind) const {
  if (!row_tokens || !declares(kind)) return false;
  if (image) return !video && !audio;
  if (video) return video->window.which != Windows::kAll && video->has_sound == audio.has_value();
  return audio && audio->window.which != Windows::kAll;
}

std::string Contract::measure() const {
  if (row_tokens && !is_by_aspect && !is_by_modality) return "";
  Json all = {{"fields", fields ? Json(*fields) : Json()},
              {"image", image ? ratios_of(*image, is_by_aspect) : Json()},
              {"video", video ? ratios_of(video->picture, is_by_aspect) : Json()},
              {"sound", video && video->has_sound},
              {"audio", audio.has_value()}};
  if (!row_tokens) all["costs"] = costs_of(*this);
  return digest_of(dump_json(all));
}

}  // namespace headrace::media
