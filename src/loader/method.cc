#include "loader/method.h"

#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "media/decode.h"

namespace headrace {
namespace {

// Other libraries may give other pixels from the same order.
void add_decoders(const media::Contract& contract, Json& decoders) {
  for (const media::Kind kind : {media::Kind::kImage, media::Kind::kVideo, media::Kind::kAudio}) {
    try {
      if (!contract.declares(kind)) continue;
      decoders[name_of(kind)] = {{"name", decoder_id(kind)},
                                 {"digest", digest_of(decoder_id(kind))}};
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first batch says what is missing.
    }
  }
}

}  // namespace

Json method_of(const OpenRecipe& recipe, const Run& run) {
  Json method = describe_run(run);
  method["pad_id"] = recipe.recipe().pad_id.value_or(run.pad_id);
  method["order_version"] = kOrderVersion;
  if (!recipe.media().empty()) method["transform_version"] = media::kTransformVersion;
  method["digest"] = digest_of(dump_json(method));

  method["headrace"] = HEADRACE_VERSION;
  method["recipe"] = recipe.recipe().origin;
  method["steps"] = recipe.recipe().steps ? Json(*recipe.recipe().steps) : Json();
  method["on_error"] = recipe.recipe().error_budget ? "skip" : "fail";
  for (const auto& source : recipe.sources_of(run)) {
    Json& entry = method["sources"][source->name()];
    entry["place"] = run.sources.at(source->name()).place;
    if (!recipe.recipe().paths.contains(source->name())) continue;
    entry["checksums"] = source->is_media() || source->dataset()->has_checksums();
    if (const auto& tokenizer = source->tokenizer()) entry["tokenizer_name"] = tokenizer->name;
    if (!source->is_media()) continue;
    entry["media_id"] = source->media()->id();
    add_decoders(source->media()->contract(), method["decoders"]);
  }
  return method;
}

}  // namespace headrace
