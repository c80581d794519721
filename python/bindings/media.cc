#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "bindings.h"
#include "media/decode.h"

namespace headrace {
namespace {

using Bytes = nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>>;

media::Input input_of(const nb::bytes& data) {
  return media::Input::of({data.c_str(), data.size()});
}

std::string describe(const media::Probe& probe) {
  const media::Facts& facts = probe.facts;
  Json times = Json::array();
  for (uint32_t frame = 0; frame < facts.frames; ++frame)
    times.push_back(static_cast<double>(probe.timeline.time_us(frame)) / media::kSecond);
  return dump_json({{"kind", name_of(probe.kind)},
                    {"format", probe.format},
                    {"height", facts.size.height},
                    {"width", facts.size.width},
                    {"seconds", static_cast<double>(facts.duration_us) / media::kSecond},
                    {"times", std::move(times)},
                    {"keyframes", probe.timeline.keyframes},
                    {"rate", facts.rate},
                    {"channels", facts.channels}});
}

media::Probe probe(const nb::bytes& data) {
  const media::Input input = input_of(data);
  const Patiently released;
  return media::probe(input);
}

Bytes decode(const nb::bytes& data, const media::Probe& probed, const std::string& text) {
  const media::Job job = media::read_job(Field::parse(text, "the job", Code::kUsage));
  const media::Input input = input_of(data);
  auto result = std::make_unique<std::vector<char>>(job.result_bytes());
  {
    const Patiently released;
    media::decode(input, job, probed.timeline, *result);
  }
  const nb::capsule owner(
      result.get(), [](void* held) noexcept { delete static_cast<std::vector<char>*>(held); });
  std::vector<char>& kept = *result.release();
  return Bytes(kept.data(), {kept.size()}, owner);
}

}  // namespace

void bind_media(nb::module_& module) {
  nb::class_<media::Probe>(module, "MediaProbe").def("describe", describe, "JSON.");
  module.def("probe_media", probe, nb::arg("data"));
  module.def("decode_media", decode, nb::arg("data"), nb::arg("probe"), nb::arg("job"),
             "The result's bytes. The job is JSON.");
}

}  // namespace headrace
