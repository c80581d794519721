#include "prepare/prepare.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "access.h"
#include "base/text.h"
#include "bindings.h"
#include "cluster/volume_front.h"
#include "prepare/media/index_media.h"

namespace headrace {
namespace {

using Report = nb::typed<nb::callable, nb::object(uint64_t, uint64_t)>;

// Gives the warnings.
std::vector<std::string> run(const PrepareOptions& options, const Access& access,
                             const Report& progress) {
  Clock::time_point reported;
  uint64_t last_done = 0;
  uint64_t last_total = 0;
  const auto report = [&](bool is_due) {
    if (!is_due && Clock::now() - reported < std::chrono::milliseconds(30)) return;
    const nb::gil_scoped_acquire gil;
    check_signals();
    if (is_due || last_total > 0) progress(last_done, last_total);
    reported = Clock::now();
  };
  const WithoutGil released;
  // A store may wait out an outage for minutes.
  const Interruptible until_signalled([&] { report(false); });
  const Progress advance = [&](uint64_t done, uint64_t total) {
    const bool is_first = last_total == 0;
    last_done = done;
    last_total = total;
    report(is_first || done >= total);
  };
  const Notify ignore = [](const std::string& /*note*/) {};
  const Opener opener = with_served_volumes(make_opener_with(access.catalog), access.nodes);
  if (options.media) return repack_media(options, opener, python_plugins(), advance, ignore);
  prepare(options, opener, python_plugins(), advance, ignore);
  return {};
}

}  // namespace

void bind_prepare(nb::module_& module) {
  module.def(
      "parse_size", [](const std::string& text) { return parse_size(text); }, nb::arg("text"));
  nb::class_<ChatOptions>(module, "ChatOptions")
      .def(
          "__init__",
          [](ChatOptions* self, bool enabled, const nb::bytes& template_file, std::string arguments,
             std::string date, std::optional<uint64_t> max_length, std::string too_long,
             bool refuse_special) {
            std::construct_at(self, ChatOptions{enabled, to_string(template_file),
                                                std::move(arguments), std::move(date), max_length,
                                                std::move(too_long), refuse_special});
          },
          nb::arg("enabled"), nb::arg("template_file"), nb::arg("arguments"), nb::arg("date"),
          nb::arg("max_length").none(), nb::arg("too_long"), nb::arg("refuse_special"));
  module.def(
      "prepare",
      [](const std::vector<nb::bytes>& inputs, const nb::bytes& output, const nb::bytes& tokenizer,
         const std::optional<std::string>& eos_token, const std::string& engine,
         const std::string& text_field, bool keep_crlf, const std::string& format,
         const std::string& dtype, const std::string& on_error, bool eos, bool special_tokens,
         uint64_t shard_bytes, unsigned threads, const ChatOptions& chat, const nb::bytes& like,
         bool media, const Access& access, const Report& progress) {
        PrepareOptions options{{},
                               to_string(output),
                               {to_string(tokenizer), eos_token, engine},
                               {text_field, keep_crlf},
                               format,
                               dtype,
                               on_error,
                               eos,
                               special_tokens,
                               shard_bytes,
                               threads,
                               chat,
                               to_string(like),
                               media};
        for (const nb::bytes& input : inputs) options.inputs.push_back(to_string(input));
        nb::typed<nb::list, nb::str> warnings;
        for (const std::string& warning : run(options, access, progress))
          warnings.append(to_str(warning));
        return warnings;
      },
      nb::kw_only(), nb::arg("inputs"), nb::arg("output"), nb::arg("tokenizer"),
      nb::arg("eos_token").none(), nb::arg("engine"), nb::arg("text_field"), nb::arg("keep_crlf"),
      nb::arg("format"), nb::arg("dtype"), nb::arg("on_error"), nb::arg("eos"),
      nb::arg("special_tokens"), nb::arg("shard_bytes"), nb::arg("threads"), nb::arg("chat"),
      nb::arg("like"), nb::arg("media"), nb::arg("access"), nb::arg("progress"));
}

}  // namespace headrace
