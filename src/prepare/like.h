// `prepare --like`: the options that a dataset records, and the way back to its inputs.
#pragma once

#include "prepare/inputs.h"
#include "prepare/prepare.h"

namespace headrace {

// What the manifest would not show otherwise: the options that are not at their defaults.
std::map<std::string, std::string> options_to_record(const PrepareOptions& options);

struct Original {
  PrepareOptions options;  // Those given, and the recorded ones for the rest.
  std::vector<Input> inputs;
  std::vector<std::string> given;
  ChatInfo chat;                   // With no template, if the new tokenizer's own is wanted.
  std::string tokenizer_hash;      // That the tokenizer must still have, or empty.
  std::optional<uint32_t> eos_id;  // The same, if it comes from the tokenizer's settings.
};

// Names the inputs that are missing or have another size. Their digests are checked as they are
// read. Inputs in `options` stand for the recorded ones, in order, at a new place.
Original find_original(const PrepareOptions& options, const Opener& opener);

// Throws kChanged unless `digest` is the one that `input` must have, if it must have any.
void check_digest(const Input& input, std::string_view digest);

}  // namespace headrace
