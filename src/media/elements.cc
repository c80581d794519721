#include "media/elements.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/random.h"
#include "media/views.h"

namespace headrace::media {
namespace {

uint32_t capped(Uint128 tokens) {
  return static_cast<uint32_t>(std::min<Uint128>(tokens, kLongestSample));
}

uint32_t framed_length(const Framing& framing, uint32_t tokens) {
  return capped(
      Uint128{divide_up(framing.begin.size() + tokens + framing.end.size(), framing.pad_to)} *
      framing.pad_to);
}

uint32_t tokens_of(const PictureRule& rule, Size size) {
  return rule.patch == 0 ? rule.tokens : capped(size.pixels() / rule.patch / rule.patch);
}

Modality modality_of_tokens(const Part& part) {
  return part.kind == PartKind::kActions ? Modality::kAction : Modality::kText;
}

bool is_in_row(const Contract& contract, const Part& part) {
  return is_media(part.kind) ? contract.declares(static_cast<Kind>(part.kind))
                             : part.tokens > 0 || !part.cues.empty();
}

class Arranger {
 public:
  Arranger(const Contract& contract, const Sample& sample, std::vector<Element>& elements)
      : contract_(contract), sample_(sample), elements_(elements) {}

  void arrange(uint64_t key) {
    const std::vector<uint32_t> parts = chosen_parts();
    const auto clip = std::ranges::find_if(parts, [this](uint32_t number) {
      const PartKind kind = sample_.parts[number].kind;
      return kind == PartKind::kVideo || kind == PartKind::kAudio;
    });
    if (clip != parts.end()) gather_cues(parts);
    add_ends(Element::kStart, contract_.begin);
    for (const uint32_t number : parts) {
      const Part& part = sample_.parts[number];
      if (part.kind == PartKind::kImage && contract_.image) {
        add_picture(*contract_.image, {Modality::kImage, number}, 1, mix(key, number));
      } else if (is_media(part.kind)) {
        add_clip(number, mix(key, number));
      } else if (part.cues.empty() || clip == parts.end()) {
        add({.modality = modality_of_tokens(part), .part = number, .tokens = part.tokens});
      }
    }
    add_ends(Element::kEnd, contract_.end);
  }

 private:
  std::vector<uint32_t> chosen_parts() const {
    std::vector<uint32_t> parts;
    std::vector<bool> is_taken(sample_.parts.size());
    const auto& fields = contract_.fields;
    for (size_t turn = 0; turn < (fields ? fields->size() : 1); ++turn) {
      for (uint32_t number = 0; number < sample_.parts.size(); ++number) {
        const Part& part = sample_.parts[number];
        if (is_taken[number] || !is_in_row(contract_, part) ||
            (fields && !matches(std::span(*fields).subspan(turn, 1), part.name)))
          continue;
        is_taken[number] = true;
        parts.push_back(number);
      }
    }
    return parts;
  }

  // They go with the first clip.
  void gather_cues(const std::vector<uint32_t>& parts) {
    for (const uint32_t number : parts) {
      const Part& part = sample_.parts[number];
      uint32_t first = 0;
      for (const Cue& cue : part.cues) {
        Element& element = cues_.emplace_back(
            Element{.modality = modality_of_tokens(part),
                    .part = number,
                    .first_token = std::exchange(first, first + cue.tokens),
                    .tokens = cue.tokens,
                    .is_glued = true,
                    .is_cue = true,
                    .time_us = {cue.start_us, std::max(cue.start_us, cue.end_us)}});
        element.length = framed_length(contract_.framing(element.modality), element.tokens);
        element.key = cues_.size();  // Those that start together keep their order.
      }
    }
    std::ranges::sort(cues_, {},
                      [](const Element& cue) { return std::tuple(start_of(cue), cue.key); });
  }

  static uint64_t start_of(const Element& cue) { return cue.time_us.begin; }

  void add(Element element) {
    element.length = framed_length(contract_.framing(element.modality), element.tokens);
    elements_.push_back(element);
  }

  void add_ends(uint32_t which, const std::optional<std::vector<uint32_t>>& ids) {
    const auto count = static_cast<uint32_t>(ids ? ids->size() : 0);
    if (count > 0)
      elements_.push_back(
          {.modality = Modality::kText, .part = which, .tokens = count, .length = count});
  }

  void add_picture(const PictureRule& rule, Element element, uint32_t frames, uint64_t key) {
    const Size source = sample_.parts[element.part].facts.size;
    // A batch that is keyed by aspect has one shape.
    if (!aspect_ || !contract_.is_by_aspect) aspect_ = aspect_of(rule, source);
    element.size = result_size(rule, source, *aspect_);
    element.frames = frames;
    element.tokens = capped(Uint128{tokens_of(rule, element.size)} * frames);
    element.key = key;
    add(element);
  }

  void add_video(const VideoRule& rule, uint32_t part, Interval window, uint64_t key) {
    const uint64_t by_rate =
        divide_up(saturate(Uint128{window.size()} * rule.fps), kUnit * kSecond);
    add_picture(rule.picture, {.modality = Modality::kVideo, .part = part, .time_us = window},
                rule.fps == 0
                    ? rule.frames
                    : static_cast<uint32_t>(std::clamp<uint64_t>(by_rate, 1, rule.frames)),
                key);
  }

  void add_audio(const AudioRule& rule, Element element, uint64_t length_us) {
    element.modality = Modality::kAudio;
    element.samples = std::max<uint64_t>(divide_up(length_us * rule.rate, kSecond), 1);
    const uint64_t by_time =
        divide_up(saturate(Uint128{length_us} * rule.tokens_per_second), kUnit * kSecond);
    element.tokens = rule.tokens_per_second == 0 ? rule.tokens : capped(by_time);
    add(element);
  }

  void add_clip(uint32_t number, uint64_t key) {
    const Part& part = sample_.parts[number];
    const VideoRule* const video =
        part.kind == PartKind::kVideo && contract_.video ? &*contract_.video : nullptr;
    const AudioRule audio = contract_.audio.value_or(AudioRule());
    const WindowRule& rule = video != nullptr ? video->window : audio.window;
    const uint64_t duration =
        part.facts.duration_us == 0 ? kSecond : std::min(part.facts.duration_us, kLongestClip);
    const uint64_t length = rule.length_us == 0 ? duration : rule.length_us;
    const bool has_all = rule.which == Windows::kAll || rule.length_us == 0;
    // A last scrap, such as an encoder adds, gets no window. Too many make it a bad sample.
    const uint64_t count =
        has_all && duration <= kMostWindows * length
            ? std::max<uint64_t>(divide_up(duration - std::min(duration, length / 10), length), 1)
            : 1;
    for (uint64_t i = 0; i < count; ++i) {
      const uint64_t start =
          has_all ? i * length : lone_start(rule, duration - std::min(duration, length), key);
      const Interval window{start, std::min(start + length, duration)};
      if (video != nullptr) add_video(*video, number, window, mix(key, i));
      if (video == nullptr || (video->has_sound && part.facts.rate > 0))
        add_audio(audio, {.part = number, .is_glued = video != nullptr, .time_us = window}, length);
      const uint32_t used = add_cues(window);
      const uint32_t most = has_all ? used : most_cue_tokens(length);
      if (used < most) elements_.push_back({.length = most - used, .is_glued = true});
    }
    cues_.clear();
  }

  static uint64_t lone_start(const WindowRule& rule, uint64_t latest, uint64_t key) {
    if (rule.which == Windows::kRandom) return scale_to(derive(key, "window"), latest + 1);
    return rule.which == Windows::kCenter ? latest / 2 : 0;
  }

  // Those that start in the window. Returns their length.
  uint32_t add_cues(Interval window) {
    uint64_t length = 0;
    for (auto cue = std::ranges::lower_bound(cues_, window.begin, {}, start_of);
         cue != cues_.end() && cue->time_us.begin < window.end; ++cue) {
      elements_.emplace_back(*cue).time_us = {
          cue->time_us.begin - window.begin, std::min(cue->time_us.end, window.end) - window.begin};
      length += cue->length;
    }
    return capped(length);
  }

  // In any window of that length.
  uint32_t most_cue_tokens(uint64_t length_us) const {
    uint64_t most = 0;
    uint64_t tokens = 0;
    for (size_t first = 0, last = 0; last < cues_.size(); ++last) {
      tokens += cues_[last].length;
      while (start_of(cues_[last]) - start_of(cues_[first]) >= length_us)
        tokens -= cues_[first++].length;
      most = std::max(most, tokens);
    }
    return capped(most);
  }

  const Contract& contract_;
  const Sample& sample_;
  std::vector<Element>& elements_;
  std::vector<Element> cues_;
  std::optional<uint32_t> aspect_;
};

bool is_plain_text(const Element& element) {
  return element.modality == Modality::kText && !element.is_cue && element.part < Element::kNoPart;
}

}  // namespace

void lay_out(const Contract& contract, const Sample& sample, uint64_t key,
             std::vector<Element>& elements) {
  elements.clear();
  Arranger(contract, sample, elements).arrange(key);
}

uint32_t length_of(std::span<const Element> elements) {
  uint64_t length = 0;
  for (const Element& element : elements) length += element.length;
  return capped(length);
}

std::vector<Span> spans_of(const Contract& contract, const Sample& sample,
                           std::span<const Element> elements, Interval tokens) {
  std::vector<Span> spans;
  uint64_t at = 0;
  for (uint32_t i = 0; i < elements.size() && at < tokens.end; ++i) {
    const Element& element = elements[i];
    const Framing& framing = contract.framing(element.modality);
    const bool has_part = element.part < Element::kNoPart && element.length > 0;
    const bool may_have_loss = has_part
                                   ? !matches(contract.no_loss, sample.parts[element.part].name)
                                   : element.part == Element::kEnd;
    const uint64_t end = at + element.length;
    const auto add = [&](Span::Role role, uint64_t length, bool has_loss) {
      const Interval own{std::max(at, tokens.begin), std::min({at + length, end, tokens.end})};
      if (own.begin < own.end)
        spans.push_back({i, role, own, own.begin - at, has_loss && may_have_loss});
      at = std::min(at + length, end);
    };
    add(Span::kBegin, has_part ? framing.begin.size() : 0, framing.has_boundary_loss);
    add(Span::kBody, element.tokens, framing.has_loss);
    add(Span::kEnd, has_part ? framing.end.size() : 0, framing.has_boundary_loss);
    add(Span::kPadding, end - at, false);
  }
  return spans;
}

std::vector<uint32_t> cut(const Contract& contract, std::span<const Element> elements,
                          Interval tokens, uint32_t row) {
  if (length_of(elements) == kLongestSample)
    throw Error(Code::kInvalid, "it has more than {} tokens", kLongestSample - 1);
  // Text that is seen as a whole stays whole.
  const bool cuts_text = !contract.framing(Modality::kText).is_bidirectional;
  std::vector<uint32_t> lengths;
  uint64_t start = tokens.begin;  // Of the open piece.
  const auto close_at = [&](uint64_t end) {
    lengths.push_back(static_cast<uint32_t>(end - std::exchange(start, end)));
  };
  Interval unit;
  for (size_t i = 0; i < elements.size();) {
    const bool is_text = cuts_text && is_plain_text(elements[i]);
    unit = {unit.end, unit.end + elements[i].length};
    for (++i; i < elements.size() && elements[i].is_glued; ++i) unit.end += elements[i].length;
    const uint64_t end = std::min(unit.end, tokens.end);
    if (end <= start + row) continue;
    if (!is_text && unit.size() > row) {
      throw Error(Code::kInvalid, "it has {} tokens that cannot be cut, and a row has {}",
                  unit.size(), row);
    }
    if (!is_text) close_at(unit.begin);
    while (end > start + row) close_at(start + row);
  }
  close_at(tokens.end);
  return lengths;
}

bool shorten(const Contract& contract, std::vector<Element>& elements, uint32_t row) {
  uint64_t length = 0;
  for (const Element& element : elements) length += element.length;
  for (const bool is_padding : {true, false}) {
    for (auto element = elements.rbegin(); element != elements.rend() && length > row; ++element) {
      const bool has_words =
          element->modality == Modality::kText && element->part < Element::kNoPart;
      if (is_padding ? element->modality != Modality::kPadding : !has_words) continue;
      const Framing& framing = contract.framing(element->modality);
      const uint64_t room = (element->length - std::min<uint64_t>(element->length, length - row)) /
                            framing.pad_to * framing.pad_to;
      const uint64_t boundaries = framing.begin.size() + framing.end.size();
      const auto kept = static_cast<uint32_t>(room > boundaries ? room : 0);
      length -= std::exchange(element->length, kept) - kept;
      element->tokens = is_padding || kept == 0 ? 0 : static_cast<uint32_t>(kept - boundaries);
    }
  }
  return length <= row;
}

uint32_t group_of(const Contract& contract, const Sample& sample,
                  std::span<const Element> elements) {
  uint32_t kinds = 0;
  std::optional<uint32_t> aspect;
  for (const Element& element : elements) {
    if (!element.is_item()) continue;
    kinds |= 1U << static_cast<unsigned>(element.kind());
    const Size source = sample.parts[element.part].facts.size;
    if (aspect) continue;
    if (element.kind() == Kind::kImage && contract.image)
      aspect = aspect_of(*contract.image, source);
    if (element.kind() == Kind::kVideo && contract.video)
      aspect = aspect_of(contract.video->picture, source);
  }
  return (contract.is_by_modality ? kinds : 0) +
         ((contract.is_by_modality ? 8 : 1) * (contract.is_by_aspect ? aspect.value_or(0) : 0));
}

bool matches(std::span<const std::string> patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&name](const std::string& pattern) {
    return pattern == name || ::fnmatch(pattern.c_str(), name.c_str(), FNM_CASEFOLD) == 0;
  });
}

}  // namespace headrace::media
