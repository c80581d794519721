// Any input file, as JSONL, as text and as conversations, compressed or not.
#include "fuzz.h"
#include "prepare/chunk_reader.h"
#include "prepare/extract.h"

namespace headrace {
namespace {

class OneFile final : public Store {
 public:
  explicit OneFile(std::string_view bytes) : bytes_(bytes) {}

  std::shared_ptr<Reader> open(const std::string& /*key*/) const override {
    return std::make_shared<MemoryReader>(bytes_);
  }
  std::optional<ObjectInfo> stat(const std::string& /*key*/) const override { std::abort(); }
  std::vector<ObjectInfo> list(const std::string& /*key*/) const override { std::abort(); }
  std::unique_ptr<Writer> create(const std::string& /*key*/, IfExists /*if_exists*/) override {
    std::abort();
  }
  void remove(const std::string& /*key*/) override { std::abort(); }

 private:
  std::string_view bytes_;
};

}  // namespace

void fuzz(std::string_view input) {
  const Place place{std::make_shared<OneFile>(input), "input"};
  const std::vector<Input> inputs = {{.place = place, .format = InputFormat::kJsonl},
                                     {.place = place, .guessed = true}};
  const ExtractOptions options;
  const Plugins plugins;
  ChunkReader reader(inputs, {}, options.text_field, plugins);
  RecordAt last;
  for (int chunks = 0; chunks < 4; ++chunks) {
    const std::optional<Chunk> chunk = reader.next();
    if (!chunk) return;
    const Chunk texts = extract_texts(*chunk, inputs, options);
    require(extract_texts(*chunk, inputs, {.chat = true}).records.size() == texts.records.size());
    for (const Record& record : texts.records) {
      require(std::exchange(last, record.at) <= record.at &&
              record.payload.end <= texts.bytes.size());
    }
  }
}

}  // namespace headrace
