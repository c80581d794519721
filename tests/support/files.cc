#include "support/files.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "open/opener.h"
#include "support/dice.h"

namespace headrace {

Scratch::Scratch() {
  // Tests sync thousands of files, which only memory does quickly.
  const bool in_memory = std::filesystem::is_directory("/dev/shm");
  std::string path = (in_memory ? "/dev/shm/" : testing::TempDir()) + "headrace-test-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) throw system_error(errno, "create", path);
  folder_ = make_opener()(path);
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_.key, ignored);
}

std::map<std::string, std::string> contents_of(const Place& folder) {
  std::map<std::string, std::string> contents;
  for (const auto& entry : std::filesystem::directory_iterator(folder.key)) {
    contents[entry.path().filename()] = Place{folder.store, entry.path()}.read(kGiB);
  }
  return contents;
}

void flip_bit(const Place& file, uint64_t byte) {
  std::fstream stream(file.key, std::ios::in | std::ios::out | std::ios::binary);
  const auto at = static_cast<std::streamoff>(byte);
  const auto flipped = static_cast<char>(stream.seekg(at).get() ^ 1);
  stream.seekp(at).put(flipped);
}

std::string random_bytes(size_t size, uint64_t seed) {
  std::string bytes;
  while (bytes.size() < size) append_value(bytes, mix(seed, bytes.size()));
  bytes.resize(size);
  return bytes;
}

std::vector<std::string> random_texts(size_t count, size_t longest, uint64_t seed) {
  Dice dice(seed);
  std::vector<std::string> texts(count);
  for (std::string& text : texts) {
    text.resize(dice.between(1, longest));
    for (char& letter : text) letter = static_cast<char>(dice.between('a', 'z'));
  }
  return texts;
}

std::string as_jsonl(const std::vector<std::string>& texts) {
  std::string lines;
  for (const std::string& text : texts) lines += fmt::format("{{\"text\": \"{}\"}}\n", text);
  return lines;
}

Manifest prepare_quietly(const PrepareOptions& options, const Opener& opener,
                         const Plugins& plugins) {
  return prepare(options, opener, plugins, [](uint64_t, uint64_t) {}, [](const std::string&) {});
}

void prepare_texts(const std::vector<std::string>& texts, const Place& output) {
  const Place input = output.with_suffix(".jsonl");
  input.write(as_jsonl(texts));
  prepare_quietly({.inputs = {input.key},
                   .output = output.key,
                   .tokenizer = {"bytes"},
                   .shard_bytes = 4 * kKiB},
                  make_opener());
}

testing::AssertionResult fails(const std::function<void()>& action, Code code,
                               std::string_view words) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what() + (" " + error.hint());
    if (error.code() == code && message.find(words) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "code " << static_cast<int>(error.code()) << ": " << message;
  }
  return testing::AssertionFailure() << "it did not fail";
}

}  // namespace headrace
