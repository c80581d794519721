#include "prepare/extract.h"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>

#include "base/text.h"
#include "prepare/conversation.h"

namespace headrace {
namespace {

constexpr std::string_view kBlank = " \t\r\n";

// Python writes NaN, Infinity and integers of any size, and reads them back. Outside strings, each
// such word is put into an object.
std::string without_odd_numbers(std::string_view line) {
  std::string result;
  bool in_string = false;
  for (size_t i = 0; i < line.size();) {
    const size_t end = in_string ? i : line.find_first_of("\",:[]{} \t\r", i);
    std::string_view word = line.substr(i, end - i);
    if (word.empty()) {
      word = line.substr(i, in_string && line[i] == '\\' ? 2 : 1);
      if (word == "\"") in_string = !in_string;
      result += word;
    } else {
      const std::string_view bare = word.substr(word.starts_with('-') ? 1 : 0);
      const bool huge =
          bare.size() > 18 && bare.find_first_not_of("0123456789") == std::string::npos;
      const bool is_odd = bare == "NaN" || bare == "Infinity" || huge;
      result += is_odd ? fmt::format("{}{}{}", kOddNumberStart, word, kOddNumberEnd) : word;
    }
    i += word.size();
  }
  return result;
}

std::string why_not_json(std::string_view line, simdjson::error_code failure) {
  if (line.starts_with("BZh") ||
      line.starts_with("\xfd"
                       "7zXZ") ||
      line.starts_with("PK\x03\x04")) {
    return "the file is bzip2, xz or zip; only gzip and zstd are read";
  }
  if (failure == simdjson::UTF8_ERROR) return "the line is not UTF-8";
  if (failure == simdjson::DEPTH_ERROR) return "the line is nested more than 1,024 deep";
  if (failure == simdjson::STRING_ERROR) {
    return "the line is not JSON: a string has a bad escape, or half of a surrogate pair";
  }
  if (line == "[" || line == "{") {
    return "the line is not JSON by itself; JSONL has one whole object on each line";
  }
  return "the line is not JSON: " + quote(line);
}

std::string why_no_field(simdjson::dom::object object, const std::string& field) {
  std::vector<std::string_view> keys;
  for (auto member = object.begin(); member != object.end() && keys.size() < 12; ++member) {
    keys.push_back(member.key());
  }
  std::vector<std::string> quoted(keys.size());
  std::ranges::transform(keys, quoted.begin(), quote);
  const bool is_chat = std::ranges::any_of(keys, [](std::string_view key) {
    return key == "messages" || key == "conversations" || key == "completion";
  });
  return fmt::format("the field {} is missing; the line has [{}] (see {}--text-field)",
                     quote(field), fmt::join(quoted, ", "), is_chat ? "--chat and " : "");
}

class Extractor {
 public:
  Extractor(const ExtractOptions& options, Chunk& out) : options_(options), out_(out) {}

  void json_line(RecordAt at, std::string_view line) {
    line = without_bom(line);  // On any line, since files get concatenated.
    const size_t last = line.find_last_not_of(kBlank);
    if (last == std::string::npos) return;
    line = line.substr(0, last + 1);
    if (options_.chat) {
      conversation(at, line);
      return;
    }
    std::string problem;
    const std::optional<std::string_view> text = field_of(line, problem);
    out_.add(text ? Record::Kind::kText : Record::Kind::kBad, at, text ? *text : problem);
  }

  void value(RecordAt at, std::string_view text) {
    const bool valid = is_utf8(text);
    if (valid && options_.chat) {
      conversation(at, text);
      return;
    }
    out_.add(valid ? Record::Kind::kText : Record::Kind::kBad, at,
             valid ? text : "the text is not UTF-8");
  }

  void text_file(RecordAt at, std::string_view text, const Input& input) {
    if (options_.chat) {
      out_.add(Record::Kind::kBad, at,
               "conversations are read from JSONL and Parquet; for another name, give --format");
      return;
    }
    text = without_bom(text);
    if (const std::string_view problem = why_not_text(text, input); !problem.empty()) {
      out_.add(Record::Kind::kBad, at, problem);
      return;
    }
    bool had_crlf = false;
    for (size_t end = 0; !options_.keep_crlf && (end = text.find("\r\n")) != std::string::npos;) {
      out_.bytes.append(text.substr(0, end));
      text.remove_prefix(end + 1);
      had_crlf = true;
    }
    out_.bytes.append(text);
    out_.end_record(Record::Kind::kText, at).had_crlf = had_crlf;
  }

 private:
  // Points `text` at what was parsed. Both results are valid until the next call.
  simdjson::error_code parse(std::string_view& text, simdjson::dom::element& root) {
    simdjson::error_code failure = parser_.parse(text.data(), text.size()).get(root);
    if (failure != simdjson::SUCCESS) {
      mended_ = without_odd_numbers(text);
      failure = parser_.parse(mended_).get(root);
      if (failure == simdjson::SUCCESS) text = mended_;
    }
    if (failure == simdjson::MEMALLOC) throw std::bad_alloc();
    return failure;
  }

  // Why the line is not an object, or nothing.
  std::string parse_object(std::string_view& line, simdjson::dom::object& object) {
    simdjson::dom::element root;
    const simdjson::error_code failure = parse(line, root);
    if (failure != simdjson::SUCCESS) return why_not_json(line, failure);
    if (root.get(object) == simdjson::SUCCESS) return {};
    return "the line is JSON but not an object; JSONL has one object on each line";
  }

  void conversation(RecordAt at, std::string_view line) {
    const auto strict = [this](std::string_view text) -> std::optional<std::string> {
      simdjson::dom::element root;
      if (parse(text, root) != simdjson::SUCCESS) return std::nullopt;
      return std::string(text);
    };
    simdjson::dom::object object;
    if (const std::string problem = parse_object(line, object); !problem.empty()) {
      out_.add(Record::Kind::kBad, at, problem);
      return;
    }
    try {
      const auto read = read_conversation(line, options_.text_field, strict);
      out_.add(read ? Record::Kind::kConversation : Record::Kind::kNoLoss, at, read.value_or(""));
    } catch (const Error& problem) {
      out_.add(Record::Kind::kBad, at, problem.what());
    }
  }

  // The text is valid until the next call.
  std::optional<std::string_view> field_of(std::string_view line, std::string& problem) {
    simdjson::dom::object object;
    problem = parse_object(line, object);
    if (problem.empty()) {
      std::optional<simdjson::dom::element> found;  // The last, as in Python.
      for (const auto member : object) {
        if (member.key == options_.text_field) found = member.value;
      }
      std::string_view text;
      if (found && found->get(text) == simdjson::SUCCESS) return text;
      problem = !found ? why_no_field(object, options_.text_field)
                       : fmt::format("the field {} is {}", quote(options_.text_field),
                                     found->is_null() ? "null" : "not a string");
    }
    return std::nullopt;
  }

  std::string_view why_not_text(std::string_view text, const Input& input) {
    if (has_wide_bom(text)) return "the file is UTF-16 or UTF-32; save it as UTF-8";
    if (text.find('\0') != std::string::npos) {
      return "the file is not text: it has NUL bytes (a pattern such as '*.txt' leaves it out)";
    }
    if (!is_utf8(text)) return "the file is not UTF-8";
    if (!input.guessed) return {};
    // Taken as one document, a file of many would be misread in silence.
    const std::string extension = extension_of(input.place.name());
    if (extension == ".csv" || extension == ".tsv") {
      return "the file is a table; convert it to JSONL, or give --format text to take it whole";
    }
    const size_t start = std::min(text.find_first_not_of(kBlank), text.size());
    const std::string_view first = text.substr(start, text.find('\n', start) - start);
    simdjson::dom::object object;
    if (first.starts_with('{') &&
        parser_.parse(without_odd_numbers(first)).get(object) == simdjson::SUCCESS &&
        (text.find("\n{", start) != std::string::npos || object[options_.text_field].is_string())) {
      return "the file looks like JSONL under another name; give --format jsonl or --format text";
    }
    return {};
  }

  const ExtractOptions& options_;
  Chunk& out_;
  simdjson::dom::parser parser_;
  std::string mended_;
};

}  // namespace

bool is_utf8(std::string_view text) { return simdjson::validate_utf8(text.data(), text.size()); }

Chunk extract_texts(const Chunk& raw, const std::vector<Input>& inputs,
                    const ExtractOptions& options) {
  Chunk out{.input_bytes_done = raw.input_bytes_done};
  out.bytes.reserve(raw.bytes.size());
  Extractor extractor(options, out);
  for (const Record& record : raw.records) {
    const std::string_view payload = raw.payload_of(record);
    if (record.kind == Record::Kind::kJsonLine) {
      extractor.json_line(record.at, payload);
    } else if (record.kind == Record::Kind::kTextFile) {
      extractor.text_file(record.at, payload, inputs[record.at.input]);
    } else if (record.kind == Record::Kind::kText) {
      extractor.value(record.at, payload);
    } else {
      out.add(record.kind, record.at, payload);
    }
  }
  return out;
}

}  // namespace headrace
