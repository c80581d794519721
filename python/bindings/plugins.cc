#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <nlohmann/json.hpp>

#include "bindings.h"
#include "checkpoints.h"
#include "store/place.h"

namespace headrace {
namespace {

using Integers = nb::ndarray<const uint32_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// A Python object that any thread may drop.
std::shared_ptr<nb::object> share(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* held) {
            const nb::gil_scoped_acquire gil;
            delete held;
          }};
}

// The package's errors become the core's, which can then skip a bad file or print a hint.
template <typename Call>
auto in_python(const Call& call) {
  const nb::gil_scoped_acquire gil;
  try {
    return call();
  } catch (const nb::python_error& raised) {
    const nb::module_ errors = nb::module_::import_("headrace.errors");
    for (const auto& [name, code] : {std::pair("UsageError", Code::kUsage),
                                     {"InputError", Code::kInvalid},
                                     {"NotFoundError", Code::kNotFound},
                                     {"ChangedError", Code::kChanged},
                                     {"Error", Code::kIo}}) {
      if (!raised.matches(errors.attr(name))) continue;
      const auto text_of = [&](const char* attribute) {
        return to_string(nb::cast<nb::bytes>(
            raised.value().attr(attribute).attr("encode")("utf-8", "backslashreplace")));
      };
      throw Error(code, "{}", text_of("message")).with_hint(text_of("hint"));
    }
    throw;
  }
}

nb::object plugin(const char* name) { return nb::module_::import_("headrace._plugins").attr(name); }

std::vector<uint32_t> copy_of(nb::handle array) {
  const auto integers = nb::cast<Integers>(array);
  return {integers.data(), integers.data() + integers.size()};
}

nb::list list_of(std::span<const std::string_view> texts) {
  nb::list list;
  for (const std::string_view text : texts) list.append(nb::str(text.data(), text.size()));
  return list;
}

std::optional<nb::str> eos_of(const TokenizerOptions& options) {
  return options.eos_token ? std::optional(to_str(*options.eos_token)) : std::nullopt;
}

Tokenizer load(const TokenizerOptions& options) {
  const nb::object loaded = plugin("load_tokenizer")(to_bytes(options.name), eos_of(options),
                                                     options.engine, options.threads);
  const Field info = Field::parse(nb::cast<std::string>(loaded[0]), options.name, Code::kInvalid);
  return {.info = read_tokenizer(info),
          .prefix = read_ids(info["prefix_ids"]),
          .suffix = read_ids(info["suffix_ids"]),
          .encode = [encode = share(loaded[1])](std::span<const std::string_view> texts) {
            return in_python([&] {
              const nb::object encoded = (*encode)(list_of(texts));
              return Encoded{copy_of(encoded[0]), copy_of(encoded[1])};
            });
          }};
}

ChatTokenizer load_for_chat(const TokenizerOptions& options, const ChatInfo& wanted) {
  const nb::object loaded =
      plugin("load_chat")(to_bytes(options.name), eos_of(options), options.engine, options.threads,
                          dump_json(as_json(wanted)));
  const Field root = Field::parse(nb::cast<std::string>(loaded[0]), options.name, Code::kInvalid);
  const Field info = root["tokenizer"];
  return {.info = info.find("hash") ? read_tokenizer(info) : TokenizerInfo(),
          .chat = read_chat(root["chat"]),
          .variables = root["variables"].text(),
          .encode = [encode = share(loaded[1])](std::span<const std::string_view> conversations) {
            return in_python([&] {
              const nb::object done = (*encode)(list_of(conversations));
              return Rendered{.encoded = {copy_of(done[0]), copy_of(done[1])},
                              .loss = to_string(nb::cast<nb::bytes>(done[2])),
                              .problems = nb::cast<std::vector<std::string>>(done[3]),
                              .spell_special = nb::cast<std::vector<bool>>(done[4])};
            });
          }};
}

Column column_of(nb::object iterator) {
  return [batches = share(std::move(iterator))] {
    return in_python([&] {
      std::vector<std::optional<std::string>> values;
      for (const nb::handle value : nb::builtins()["next"](*batches, nb::list())) {
        values.push_back(value.is_none() ? std::nullopt
                                         : std::optional(to_string(nb::cast<nb::bytes>(value))));
      }
      return values;
    });
  };
}

}  // namespace

OpenPickled python_open_pickled() {
  return [](const checkpoint::Origin& origin, const std::string& key) {
    return in_python([&] {
      nb::list files;
      for (const std::string& name : origin.files) files.append(to_bytes(name));
      const nb::object opened = plugin("open_pickled")(
          origin.format == checkpoint::Origin::Format::kDcp, to_bytes(origin.folder.typed()),
          origin.folder.is_remote(), files, to_str(key));
      PythonSnapshot captured = std::move(nb::cast<PythonSnapshot&>(opened[0]));
      const checkpoint::Source others =
          [copier = share(opened[1])](std::span<const checkpoint::Fill> fills) {
            in_python([&] { call_copier(*copier, fills); });
          };
      return checkpoint::Foreign{
          std::move(captured.snapshot), [addresses = std::move(captured.addresses),
                                         others](std::span<const checkpoint::Fill> fills) {
            checkpoint::memory_source(addresses, available_cores(), others)(fills);
          }};
    });
  };
}

Plugins python_plugins() {
  return {
      .load_tokenizer =
          [](const TokenizerOptions& options) { return in_python([&] { return load(options); }); },
      .open_parquet =
          [](const std::shared_ptr<Reader>& file, const std::string& name) {
            return in_python([&] { return column_of(plugin("read_parquet")(file, to_str(name))); });
          },
      .load_chat =
          [](const TokenizerOptions& options, const ChatInfo& wanted) {
            return in_python([&] { return load_for_chat(options, wanted); });
          },
      .open_parquet_rows =
          [](const std::shared_ptr<Reader>& file, const std::vector<std::string>& names) {
            return in_python([&] {
              nb::list list;
              for (const std::string& name : names) list.append(to_str(name));
              return column_of(plugin("read_parquet_rows")(file, list));
            });
          }};
}

void bind_plugins(const nb::module_& module) {
  nb::class_<Reader>(module, "Reader")
      .def_prop_ro("size", [](const Reader& self) { return self.info().size; })
      .def(
          "read",
          [](const Reader& self, uint64_t offset, uint64_t size) {
            std::string bytes;
            {
              const WithoutGil released;
              offset = std::min(offset, self.info().size);
              bytes =
                  read_range(self, {offset, offset + std::min(size, self.info().size - offset)});
            }
            return nb::bytes(bytes.data(), bytes.size());
          },
          nb::arg("offset"), nb::arg("size"), "Fewer bytes only at the end of the file.");
}

}  // namespace headrace
