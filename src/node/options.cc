#include "node/options.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/settings.h"
#include "base/text.h"
#include "intent/intent.h"
#include "store/place.h"

namespace headrace::node {
namespace {

std::string path_of(const Field& field, const std::string& folder) {
  const std::string& text = field.text();
  if (text.empty() || text.find('\0') != std::string::npos) throw field.complaint("is not a path");
  if (has_scheme(text)) return text;
  if (text.starts_with("~/")) return environment("HOME").value_or("~") + text.substr(1);
  return (std::filesystem::path(folder) / text).lexically_normal();
}

void read_origins(const Field& root, const std::string& folder, Options& options) {
  if (const auto origins = root.find("origins")) {
    for (const Field& origin : origins->elements()) {
      if (origin.is_text()) {
        options.origins.push_back({path_of(origin, folder)});
        continue;
      }
      origin.allow_only({"place", "zone"});
      const auto zone = origin.find("zone");
      options.origins.push_back(
          {path_of(origin["place"], folder), zone ? read_plain_name(*zone) : ""});
    }
  }
}

// A table of folders by name; or as flags give them, a list of "NAME=FOLDER".
void read_disks(const Field& disks, const std::string& folder, Options& options) {
  const auto add = [&](const std::string& name, const Field& path) {
    if (name.starts_with('.')) throw Error(Code::kUsage, "a disk's name cannot start with '.'");
    check_plain_name("a disk's name", name);
    options.disks.push_back({name, path_of(path, folder)});
    if (has_scheme(options.disks.back().folder))
      throw Error(Code::kUsage, "the disk {} must be a folder of this host", name);
  };
  if (!disks.json().is_array()) {
    for (const auto& [name, path] : disks.members()) add(name, path);
    return;
  }
  for (const Field& disk : disks.elements()) {
    const std::string& text = disk.text();
    const size_t equals = text.find('=');
    if (equals == std::string::npos || equals + 1 == text.size())
      throw Error(Code::kUsage, "a disk is NAME=FOLDER, not {}", quote(text));
    add(text.substr(0, equals), Field::adopt(text.substr(equals + 1), "a disk", Code::kUsage));
  }
}

void read_tuning(const Field& root, Options& options) {
  if (const auto size = root.find("cache_size")) options.disk_bytes = size->size();
  if (const auto size = root.find("memory")) options.memory_bytes = size->size();
  if (const auto weight = root.find("weight")) {
    options.weight = weight->number();
    if (options.weight < 0.001 || options.weight > 1000)
      throw weight->complaint("must be from 0.001 to 1000");
  }
  if (const auto copies = root.find("copies"))
    options.copies = static_cast<uint32_t>(copies->integer(1, kMostCopies));
  if (const auto reads = root.find("reads_per_copy"))
    options.reads_per_copy = static_cast<uint32_t>(reads->integer(0, 1'000'000));
  if (const auto most = root.find("max_connections"))
    options.server.most_connections = most->integer(16, 1'000'000);
  if (const auto time = root.find("dead_after")) {
    options.dead_after = time->duration();
    if (options.dead_after < std::chrono::seconds(2)) throw time->complaint("must be at least 2s");
  }
}

void read_decoding(const Field& root, DecodeOptions& options) {
  if (const auto workers = root.find("decode_workers"))
    options.workers = static_cast<unsigned>(workers->integer(0, 1024));
  if (const auto size = root.find("decode_memory")) options.memory_bytes = size->size();
  if (const auto size = root.find("decode_worker_memory"))
    options.worker_memory_bytes = std::min(size->size(), kGiB * kKiB);
  if (const auto time = root.find("decode_timeout")) options.timeout = time->duration();
}

std::string address_of(const Field& field) {
  return field.is_text() ? field.text() : std::to_string(field.integer());
}

// One text, or a list.
void add_texts(const std::optional<Field>& field, std::vector<std::string>& texts) {
  if (!field) return;
  for (const Field& one : field->is_text() ? std::vector{*field} : field->elements())
    texts.push_back(one.text());
}

void read_gateways(const Field& root, const std::string& folder, GatewayOptions& options) {
  if (const auto address = root.find("s3")) options.s3 = address_of(*address);
  add_texts(root.find("s3_domains"), options.s3_domains);
  for (std::string& domain : options.s3_domains) domain = lower_case(domain);
  if (const auto region = root.find("s3_region")) options.s3_region = read_plain_name(*region);
  if (const auto pool = root.find("bucket_pool")) options.bucket_pool = path_of(*pool, folder);
  if (const auto address = root.find("webhdfs")) options.webhdfs = address_of(*address);
  if (const auto trusts = root.find("trust_user_names"))
    options.trusts_user_names = trusts->boolean();
  if (const auto address = root.find("nfs")) options.nfs = address_of(*address);
  add_texts(root.find("exports"), options.exports);
}

}  // namespace

void apply_settings(const Field& root, const std::string& folder, Options& options) {
  root.allow_only({"listen",
                   "advertise",
                   "zone",
                   "catalog",
                   "origins",
                   "origin_zone",
                   "disks",
                   "cache_dir",
                   "cache_size",
                   "memory",
                   "weight",
                   "copies",
                   "reads_per_copy",
                   "max_connections",
                   "dead_after",
                   "prices",
                   "tls_cert",
                   "tls_key",
                   "ca_file",
                   "decode_workers",
                   "decode_memory",
                   "decode_worker_memory",
                   "decode_timeout",
                   "s3",
                   "s3_domains",
                   "s3_region",
                   "bucket_pool",
                   "webhdfs",
                   "trust_user_names",
                   "nfs",
                   "exports"});
  if (const auto listen = root.find("listen")) options.server.listen = address_of(*listen);
  if (const auto url = root.find("advertise")) options.advertise = url->text();
  if (const auto zone = root.find("zone")) options.zone = read_plain_name(*zone);
  for (const auto& [key, path] : {std::pair{"catalog", &options.catalog},
                                  {"cache_dir", &options.cache_dir},
                                  {"tls_cert", &options.server.certificate_file},
                                  {"tls_key", &options.server.key_file},
                                  {"ca_file", &options.ca_file}}) {
    if (const auto field = root.find(key)) *path = path_of(*field, folder);
  }
  read_origins(root, folder, options);
  if (const auto disks = root.find("disks")) read_disks(*disks, folder, options);
  read_tuning(root, options);
  if (const auto prices = root.find("prices")) apply_prices(*prices, options.prices);
  read_decoding(root, options.decode);
  read_gateways(root, folder, options.gateways);
}

}  // namespace headrace::node
