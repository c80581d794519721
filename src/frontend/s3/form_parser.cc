#include "frontend/s3/form_parser.h"

#include "base/text.h"
#include "frontend/s3/fault.h"

namespace headrace::s3_gateway {
namespace {

// They come before it is known who sends them.
constexpr size_t kMostFieldBytes = 20 * kKiB;

Fault malformed(std::string_view how) {
  return {400, "MalformedPOSTRequest", fmt::format("The form {}.", how)};
}

// Of "; NAME=VALUE", where the value may be in quotes.
std::string parameter_in(std::string_view text, std::string_view name) {
  const std::string lower = lower_case(text);
  size_t at = lower.find(fmt::format("; {}=", name));
  if (at == std::string::npos) at = lower.find(fmt::format(";{}=", name));
  if (at == std::string::npos) return "";
  text.remove_prefix(text.find('=', at) + 1);
  if (!text.starts_with('"')) return std::string(text.substr(0, text.find_first_of(";\r")));
  return std::string(text.substr(1, text.find('"', 1) - 1));
}

}  // namespace

FormParser::FormParser(std::string_view content_type, Events events)
    : events_(std::move(events)), delimiter_("\r\n--" + parameter_in(content_type, "boundary")) {
  if (!lower_case(content_type).starts_with("multipart/form-data") || delimiter_.size() < 5 ||
      delimiter_.size() > 128)
    throw malformed("must be multipart/form-data, with a boundary");
}

// The input starts at or before a delimiter. False if more is needed, or the file has begun.
bool FormParser::read_field() {
  const size_t start = input_.find(delimiter_);
  const size_t blank = input_.find("\r\n\r\n", start);
  if (blank == std::string::npos) return false;
  if (field_bytes_ + blank > kMostFieldBytes) return false;
  const std::string head =
      input_.substr(start + delimiter_.size(), blank - start - delimiter_.size());
  const std::string name = lower_case(parameter_in(head, "name"));
  if (name.empty()) throw malformed("has a field with no name");
  if (name == "file") {
    input_.erase(0, blank + 4);
    state_ = State::kFile;
    events_.begin(std::move(fields_), parameter_in(head, "filename"));
    return false;
  }
  const size_t end = input_.find(delimiter_, blank + 4);
  if (end == std::string::npos || field_bytes_ + end > kMostFieldBytes) return false;
  if (!fields_.emplace(name, input_.substr(blank + 4, end - blank - 4)).second)
    throw malformed("has the field " + quote(name) + " twice");
  field_bytes_ += end;
  input_.erase(0, end);
  return true;
}

void FormParser::add(std::string_view bytes) {
  if (state_ == State::kRest) return;
  input_ += bytes;
  while (state_ == State::kFields && read_field()) {
  }
  if (state_ == State::kFields) {
    if (field_bytes_ + input_.size() > kMostFieldBytes + delimiter_.size() + 4)
      throw Fault(400, "MaxPostPreDataLengthExceededError",
                  "The fields before the file are over 20 KiB.");
    return;
  }
  const size_t end = input_.find(delimiter_);
  const size_t count =
      end != std::string::npos ? end : input_.size() - std::min(input_.size(), delimiter_.size());
  if (count > 0) events_.take(std::string_view(input_).substr(0, count));
  if (end != std::string::npos) state_ = State::kRest;
  // A client that pauses holds no more than this.
  std::string(state_ == State::kRest ? "" : input_.substr(count)).swap(input_);
}

void FormParser::finish() const {
  if (state_ == State::kFields)
    throw invalid_argument("The form has no field that is called file.");
  if (state_ == State::kFile) throw malformed("ends within its file");
}

}  // namespace headrace::s3_gateway
