#include "media/job.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/checksum.h"
#include "base/text.h"

namespace headrace::media {
namespace {

Json as_json(const Size& size) { return {size.height, size.width}; }
Json as_json(const Box& box) { return {box.top, box.left, box.size.height, box.size.width}; }

std::vector<uint32_t> read_numbers(const Field& field, size_t count) {
  std::vector<uint32_t> numbers;
  for (const Field& number : field.elements())
    numbers.push_back(static_cast<uint32_t>(number.integer(0, uint64_t{1} << 30U)));
  if (numbers.size() != count) throw field.complaint(fmt::format("must have {} numbers", count));
  return numbers;
}

Size read_size(const Field& field) {
  const std::vector<uint32_t> sides = read_numbers(field, 2);
  return {sides[0], sides[1]};
}

Box read_box(const Field& field, const Size& picture) {
  const std::vector<uint32_t> numbers = read_numbers(field, 4);
  const Box box{numbers[0], numbers[1], {numbers[2], numbers[3]}};
  if (box.size.pixels() == 0 || box.top + box.size.height > picture.height ||
      box.left + box.size.width > picture.width)
    throw field.complaint("is empty, or not inside its picture");
  return box;
}

View read_view(const Field& field) {
  View view{.source = read_size(field["source"]), .scaled = read_size(field["scaled"])};
  view.region = read_box(field["region"], view.source);
  view.window = read_box(field["window"], view.scaled);
  if (std::max(view.window.size.height, view.window.size.width) > kLongestSide)
    throw field["window"].complaint("is too large");
  view.filter = field["filter"].text() == "bicubic" ? Filter::kBicubic : Filter::kBilinear;
  view.is_flipped = field["flipped"].boolean();
  return view;
}

}  // namespace

uint64_t Job::result_bytes() const {
  if (kind == Kind::kAudio) return samples.size() * channels * sizeof(float);
  return view.window.size.pixels() * 3 * (kind == Kind::kVideo ? frames.size() : 1);
}

Json as_json(const Job& job) {
  if (job.kind == Kind::kAudio) {
    return {{"kind", "audio"},
            {"rate", job.rate},
            {"channels", job.channels},
            {"first_sample", job.samples.begin},
            {"samples", job.samples.size()}};
  }
  Json result = {{"kind", name_of(job.kind)},
                 {"source", as_json(job.view.source)},
                 {"region", as_json(job.view.region)},
                 {"scaled", as_json(job.view.scaled)},
                 {"window", as_json(job.view.window)},
                 {"filter", job.view.filter == Filter::kBicubic ? "bicubic" : "bilinear"},
                 {"flipped", job.view.is_flipped}};
  if (job.kind == Kind::kVideo) result["frames"] = job.frames;
  return result;
}

Job read_job(const Field& field) {
  Job job;
  const std::string& kind = field["kind"].text();
  if (kind == "audio") {
    job.kind = Kind::kAudio;
    job.rate = static_cast<uint32_t>(field["rate"].integer(1, kHighestRate));
    job.channels = static_cast<uint32_t>(field["channels"].integer(1, kMostChannels));
    job.samples.begin = field["first_sample"].integer(0, kLongestClip / kSecond * job.rate);
    job.samples.end = job.samples.begin + field["samples"].integer(1, kLargestResultBytes);
  } else if (kind == "image") {
    job.view = read_view(field);
  } else if (kind == "video") {
    job.kind = Kind::kVideo;
    job.view = read_view(field);
    for (const Field& frame : field["frames"].elements()) {
      job.frames.push_back(static_cast<uint32_t>(
          frame.integer(job.frames.empty() ? 0 : job.frames.back(), kMostFrames - 1)));
    }
    if (job.frames.empty()) throw field["frames"].complaint("is empty");
  } else {
    throw field["kind"].complaint("must be 'image', 'video' or 'audio'");
  }
  if (job.result_bytes() > kLargestResultBytes)
    throw field.complaint("gives more than " + format_size(kLargestResultBytes));
  return job;
}

std::string result_hash(const Job& job, std::string_view content) {
  const View& view = job.view;
  std::string bytes;
  for (const uint32_t number :
       {kTransformVersion, static_cast<uint32_t>(job.kind), view.region.top, view.region.left,
        view.region.size.height, view.region.size.width, view.scaled.height, view.scaled.width,
        view.window.top, view.window.left, view.window.size.height, view.window.size.width,
        static_cast<uint32_t>(view.filter), view.is_flipped ? 1U : 0U, job.rate, job.channels})
    append_value(bytes, number);
  append_value(bytes, job.samples.begin);
  append_value(bytes, job.samples.end);
  for (const uint32_t frame : job.frames) append_value(bytes, frame);
  bytes += content;
  return digest_of(bytes);
}

}  // namespace headrace::media
