#include "loader/media/decoding.h"

#include "base/text.h"
#include "media/decode.h"

namespace headrace {
namespace {

// Apart from whatever a store may throw.
class Undecodable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace

Decoding::Decoding(std::shared_ptr<const MediaSource> from, const LaidOut& laid_out,
                   uint32_t number)
    : source(std::move(from)),
      document(laid_out.document),
      epoch(laid_out.epoch),
      element(number),
      sample(laid_out.sample),
      part(laid_out.elements[number].part),
      job(source->job_of(laid_out, laid_out.elements[number])),
      hash(result_hash(job, sample->digest(part))),
      cost(cost_of(source->contract(), laid_out.elements[number], sample->sample().parts[part])) {}

std::string Decoding::problem() const {
  std::string cause = problem_of(source->contract(), sample->sample().parts[part]);
  if (result_bytes() > media::kLargestResultBytes) {
    cause = fmt::format("its result would be {}, and the limit is {}", format_size(result_bytes()),
                        format_size(media::kLargestResultBytes));
  }
  return cause.empty() ? "" : fmt::format("{}: {}", sample->origin(part), cause);
}

std::string Decoding::explain(const std::exception_ptr& failure) const {
  try {
    std::rethrow_exception(failure);
  } catch (const Undecodable& problem) {
    return fmt::format("{}: {}", sample->origin(part), problem.what());
  } catch (const Error& problem) {
    if (problem.code() != Code::kIo && problem.code() != Code::kUnsupported) throw;
    throw Error(problem.code(), "{}: {}", sample->origin(part), problem.what())
        .with_hint(problem.hint());
  }
}

std::string Decoding::read() const {
  std::string bytes(stored_bytes() > kLargestWholeItem ? 0 : stored_bytes(), '\0');
  if (!bytes.empty()) sample->read(part, 0, bytes);
  return bytes;
}

void Decoding::decode(std::string_view bytes, std::span<char> out) const {
  media::Input input = media::Input::of(bytes);
  if (stored_bytes() > kLargestWholeItem) {
    input.size = stored_bytes();
    input.read = [this](uint64_t offset, std::span<char> into) {
      sample->read(part, offset, into);
    };
  }
  const media::Timeline frames = timeline();
  try {
    media::decode(input, job, frames, out);
  } catch (const Error& problem) {
    if (problem.code() != Code::kInvalid) throw;
    throw Undecodable(problem.what());
  }
}

}  // namespace headrace
