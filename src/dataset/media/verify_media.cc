#include "dataset/media/verify_media.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/workers.h"
#include "media/decode.h"

namespace headrace {
namespace {

constexpr uint64_t kStrideBytes = 4 * kMiB;
constexpr uint64_t kSamplesAtOnce = 32;
constexpr unsigned kRemoteThreads = 32;
constexpr size_t kMostProblems = 200;
// Results are small, since only their making matters.
constexpr media::Size kScaled{8, 8};
constexpr uint32_t kFramesAtOnce = 1U << 16U;
constexpr uint32_t kRate = 8000;
constexpr uint64_t kSoundSamplesAtOnce = uint64_t{3600} * kRate;

void run(const media::Input& input, const media::Job& job, const media::Timeline& timeline) {
  std::vector<char> result(job.result_bytes());
  media::decode(input, job, timeline, result);
}

void decode_all(const OpenSample& sample, size_t number, const media::Input& input) {
  const media::Part& part = sample.sample().parts[number];
  const media::Facts& facts = part.facts;
  const media::View view{.source = facts.size,
                         .region = {.size = facts.size},
                         .scaled = kScaled,
                         .window = {.size = kScaled}};
  if (part.kind == media::PartKind::kImage) run(input, {.view = view}, {});
  const media::Timeline timeline = sample.timeline(number);
  for (uint32_t first = 0; first < facts.frames; first += kFramesAtOnce) {
    media::Job job{.kind = media::Kind::kVideo, .view = view};
    job.frames.resize(std::min(kFramesAtOnce, facts.frames - first));
    std::iota(job.frames.begin(), job.frames.end(), first);
    run(input, job, timeline);
  }
  const uint64_t samples = facts.rate == 0 ? 0 : facts.duration_us * kRate / media::kSecond;
  for (uint64_t first = 0; first < samples; first += kSoundSamplesAtOnce) {
    run(input,
        {.kind = media::Kind::kAudio,
         .rate = kRate,
         .channels = 1,
         .samples = {first, std::min(first + kSoundSamplesAtOnce, samples)}},
        {});
  }
}

class Verifier {
 public:
  Verifier(const MediaDataset& dataset, bool decodes) : dataset_(dataset), decodes_(decodes) {}

  void check(Interval samples) {
    std::string buffer;
    for (uint64_t number = samples.begin; number < samples.end && !is_full_; ++number) {
      check_interrupt();
      std::shared_ptr<const OpenSample> sample;
      guarded(number, [&] { sample = dataset_.open(number); });
      for (size_t part = 0; sample && part < sample->sample().parts.size(); ++part)
        guarded(number, [&] { check_part(*sample, part, buffer); });
    }
  }

  uint64_t bytes() const { return bytes_; }

  std::vector<std::string> problems() const {
    std::vector<std::pair<uint64_t, std::string>> found;
    found.reserve(problems_.size());
    for (const auto& [subject, problem] : problems_) found.push_back(problem);
    std::ranges::sort(found);
    std::vector<std::string> texts;
    texts.reserve(found.size() + 1);
    for (auto& [number, text] : found) texts.push_back(std::move(text));
    if (is_full_) texts.push_back(dataset_.place().key + ": was not read further");
    return texts;
  }

 private:
  // A message starts with its subject: a part, or a file that many samples may need.
  void guarded(uint64_t sample, const std::function<void()>& action) {
    try {
      action();
    } catch (const Error& problem) {
      const Code code = problem.code();
      if (code != Code::kCorrupt && code != Code::kNotFound && code != Code::kInvalid) throw;
      const std::string text = problem.what();
      const std::lock_guard lock(mutex_);
      auto& first =
          problems_.try_emplace(text.substr(0, text.find(": ")), sample, text).first->second;
      if (sample < first.first) first = {sample, text};
      if (problems_.size() >= kMostProblems) is_full_ = true;
    }
  }

  void check_part(const OpenSample& sample, size_t number, std::string& buffer) {
    const media::Part& part = sample.sample().parts[number];
    sample.check_copy(number);
    sample.timeline(number);
    if (!sample.stored(number)) return;
    for (uint64_t at = 0; at < part.bytes; at += kStrideBytes) {
      check_interrupt();
      buffer.resize(std::min(kStrideBytes, part.bytes - at));
      sample.read(number, at, buffer);
      bytes_ += buffer.size();
    }
    if (!decodes_ || !is_media(part.kind) || !part.problem.empty()) return;
    const auto read = [&](uint64_t at, std::span<char> out) { sample.read(number, at, out); };
    try {
      decode_all(sample, number,
                 part.bytes <= kStrideBytes ? media::Input::of(buffer)
                                            : media::Input{.size = part.bytes, .read = read});
    } catch (const Error& problem) {
      if (problem.code() != Code::kInvalid) throw;
      throw Error(Code::kInvalid, "{}: cannot be decoded: {}", sample.origin(number),
                  problem.what());
    }
  }

  const MediaDataset& dataset_;
  bool decodes_;
  std::atomic<uint64_t> bytes_{0};
  std::atomic<bool> is_full_{false};
  std::mutex mutex_;
  std::map<std::string, std::pair<uint64_t, std::string>> problems_;
};

}  // namespace

Verdict verify_media(const MediaDataset& dataset, bool decodes, const Progress& progress) {
  Verifier verifier(dataset, decodes);
  const unsigned threads =
      std::max(available_cores(), dataset.remote() != nullptr ? kRemoteThreads : 1);
  const uint64_t step = std::min(kSamplesAtOnce, divide_up(dataset.samples(), threads));
  parallel_for(
      divide_up(dataset.samples(), step), threads,
      [&](size_t i) { verifier.check({i * step, std::min((i + 1) * step, dataset.samples())}); },
      [&] { progress(verifier.bytes(), dataset.stored_bytes()); });
  return {verifier.bytes(), verifier.problems()};
}

}  // namespace headrace
