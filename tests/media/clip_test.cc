// What only a ranged reader shows. tests/python/test_clips.py has the rest.
#include "media/clip.h"

#include <gtest/gtest.h>

namespace headrace::media {
namespace {

constexpr uint32_t kSide = 64;
constexpr uint32_t kFrameBytes = kSide * kSide * 3;

std::string words(std::initializer_list<uint32_t> values) {
  std::string bytes;
  for (const uint32_t value : values) append_value(bytes, value);
  return bytes;
}

std::string chunk(const std::string& name, const std::string& body) {
  return name + words({static_cast<uint32_t>(body.size())}) + body;
}

char shade_of(uint32_t frame) { return static_cast<char>(frame % 251); }

// Uncompressed, with each frame of one grey.
std::string avi(uint32_t frames, uint32_t group) {
  const std::string stream =
      chunk("strh", "vids" + words({0, 0, 0, 0, 1, 25, 0, frames, 0, 0, 0, 0, 0})) +
      chunk("strf", words({40, kSide, kSide, (24U << 16U) | 1U, 0, kFrameBytes, 0, 0, 0, 0}));
  const std::string header =
      chunk("avih", words({40'000, 0, 0, 0x10, frames, 0, 1, 0, kSide, kSide, 0, 0, 0, 0})) +
      chunk("LIST", "strl" + stream);
  std::string movie = "movi";
  std::string index;
  for (uint32_t frame = 0; frame < frames; ++frame) {
    const uint32_t flags = frame % group == 0 ? 0x10 : 0;
    index += "00dc" + words({flags, static_cast<uint32_t>(movie.size()), kFrameBytes});
    movie += chunk("00dc", std::string(kFrameBytes, shade_of(frame)));
  }
  return chunk("RIFF", "AVI " + chunk("LIST", "hdrl" + header) + chunk("LIST", movie) +
                           chunk("idx1", index));
}

// One channel at 16 kHz, which counts its samples.
std::string wav(uint32_t samples) {
  std::string data;
  for (uint32_t sample = 0; sample < samples; ++sample)
    append_value(data, static_cast<int16_t>(sample % 30'000));
  const std::string format = words({0x1'0001, 16'000, 32'000, 0x10'0002});
  return chunk("RIFF", "WAVE" + chunk("fmt ", format) + chunk("data", data));
}

Job video_job(std::vector<uint32_t> frames) {
  const Size size{kSide, kSide};
  return {.kind = Kind::kVideo,
          .view = {size, {0, 0, size}, {1, 1}, {0, 0, {1, 1}}},
          .frames = std::move(frames)};
}

Job audio_job(uint64_t first, uint64_t count) {
  return {.kind = Kind::kAudio, .rate = 16'000, .channels = 1, .samples = {first, first + count}};
}

struct Reads {
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t jumps = 0;
  uint64_t end = 0;
};

Input counted_input(const std::string& bytes, Reads& reads) {
  return {.size = bytes.size(), .read = [&](uint64_t offset, std::span<char> out) {
            ASSERT_EQ(bytes.copy(out.data(), out.size(), offset), out.size());
            ++reads.count;
            reads.bytes += out.size();
            reads.jumps += offset != reads.end ? 1 : 0;
            reads.end = offset + out.size();
          }};
}

Reads reads_for(const std::string& clip, const std::vector<uint32_t>& frames) {
  const Job job = video_job(frames);
  std::string out(job.result_bytes(), '\0');
  Reads reads;
  decode_video(counted_input(clip, reads), job, probe_clip(Input::of(clip)).timeline, out);
  for (size_t place = 0; place < frames.size(); ++place)
    EXPECT_EQ(out[3 * place], shade_of(frames[place]));
  return reads;
}

TEST(Clips, EachGroupOfPicturesCostsOneSeekAndEndsAtItsLastWantedFrame) {
  const std::string clip = avi(1000, 250);
  const Reads opening = reads_for(clip, {0});
  const Reads reads = reads_for(clip, {10, 30, 260, 270, 280, 760, 770, 780});
  EXPECT_EQ(reads.jumps - opening.jumps, 2);
  EXPECT_LT(reads.bytes - opening.bytes, 3 * 35 * kFrameBytes);
}

TEST(Clips, ANearKeyframeCostsNoSeek) {
  const std::string clip = avi(100, 10);
  EXPECT_EQ(reads_for(clip, {5, 19, 23, 37, 44}).jumps, reads_for(clip, {0}).jumps);
}

TEST(Clips, ALateWindowOfALongSoundReadsLittle) {
  const std::string clip = wav(4'000'000);
  std::vector<float> out(100);
  Reads reads;
  decode_audio(counted_input(clip, reads), audio_job(3'000'007, out.size()),
               {reinterpret_cast<char*>(out.data()), out.size() * sizeof(float)});
  EXPECT_EQ(out.front(), 7.0F / 32'768);
  EXPECT_EQ(out.back(), 106.0F / 32'768);
  EXPECT_LT(reads.bytes, clip.size() / 16);
}

struct Outage : std::exception {};

// Each read in turn fails, and then each check for an interrupt.
void expect_faults_to_pass(const std::string& clip, const std::function<void(const Input&)>& use) {
  for (const bool is_read : {true, false}) {
    uint64_t calls = 0;
    uint64_t fatal = 0;
    const auto call = [&](bool is_a_read) {
      if (is_a_read == is_read && ++calls == fatal) throw Outage();
    };
    const Interruptible interruptible([&] { call(false); });
    const Input input{.size = clip.size(), .read = [&](uint64_t offset, std::span<char> out) {
                        call(true);
                        clip.copy(out.data(), out.size(), offset);
                      }};
    use(input);
    EXPECT_GT(calls, 3);
    for (fatal = calls; fatal > 0; --fatal) {
      calls = 0;
      EXPECT_THROW(use(input), Outage) << fatal;
    }
  }
}

TEST(Clips, WhatAReaderOrAnInterruptThrowsComesOutAsItIs) {
  const std::string video = avi(30, 20);
  const std::string sound = wav(150'000);
  const Timeline timeline = probe_clip(Input::of(video)).timeline;
  std::string out(400, '\0');
  expect_faults_to_pass(video, probe_clip);
  expect_faults_to_pass(sound, probe_clip);
  expect_faults_to_pass(video, [&](const Input& input) {
    decode_video(input, video_job({2, 25}), timeline, std::span(out).first(6));
  });
  expect_faults_to_pass(
      sound, [&](const Input& input) { decode_audio(input, audio_job(140'000, 100), out); });
}

TEST(Clips, TheDecoderOfSoundAlsoNamesTheProcessor) {
  const std::string& video = clip_decoder_id(Kind::kVideo);
  EXPECT_TRUE(video.starts_with(fmt::format("transform {}, FFmpeg ", kTransformVersion))) << video;
  EXPECT_TRUE(clip_decoder_id(Kind::kAudio).starts_with(video + ", "));
}

}  // namespace
}  // namespace headrace::media
