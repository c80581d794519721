#include "store/webhdfs/metadata.h"

#include <charconv>

#include "base/json.h"

namespace headrace::webhdfs {
namespace {

using Kind = Fault::Kind;

constexpr unsigned kMostCopies = 32767;  // A Java short.

Field parse_answer(const Answer& answer, const std::string& key) {
  try {
    return Field::parse(answer.response.body, key + ": the server's answer", Code::kIo);
  } catch (const Error&) {  // Its complaint quotes the page, which may repeat a token.
    throw Error(Code::kIo, "{}: the server answers, but not as WebHDFS does", key)
        .with_hint("use the port of the name node's web page, usually 9870");
  }
}

ObjectInfo describe(std::string key, const Field& status) {
  const std::optional<Field> id = status.find("fileId");
  const uint64_t size = status["length"].integer();
  const uint64_t time = status["modificationTime"].integer();
  return {
      .key = std::move(key),
      .size = size,
      .version = fmt::format("{}-{}-{}", id && id->number() > 0 ? id->integer() : 0, size, time),
      .is_folder = status["type"].text() == "DIRECTORY",
      .modified_ms = static_cast<int64_t>(time)};
}

// Returns the last name.
std::string add_entries(const Field& page, const std::string& folder,
                        std::vector<ObjectInfo>& entries) {
  std::string name;
  for (const Field& status : page["FileStatuses"]["FileStatus"].elements()) {
    name = status["pathSuffix"].text();
    if (name.empty()) continue;  // A file lists itself so.
    if (name == "." || name == ".." || name.find('/') != std::string::npos) {
      throw status.complaint("has a name that no file can have");
    }
    entries.push_back(
        describe(fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name), status));
  }
  return name;
}

}  // namespace

uint64_t file_id_of(const ObjectInfo& file) {
  uint64_t id = 0;
  std::from_chars(file.version.data(), file.version.data() + file.version.size(), id);
  return id;
}

std::optional<ObjectInfo> try_status(Cluster& cluster, const Target& target, Fault& fault) {
  const Answer answer = cluster.try_call(
      {.key = target.key, .action = "look up", .path = target.path, .op = "GETFILESTATUS"});
  fault = answer.fault;
  if (fault) return std::nullopt;
  return describe(target.key, parse_answer(answer, target.key)["FileStatus"]);
}

std::optional<ObjectInfo> status(Cluster& cluster, const Target& target) {
  Fault fault;
  std::optional<ObjectInfo> found = try_status(cluster, target, fault);
  if (fault && fault.kind != Kind::kNotFound) throw fault.error(target.key, "look up");
  return found;
}

std::vector<ObjectInfo> entries_of(Cluster& cluster, const Target& folder) {
  const auto ask = [&](std::string op) {
    return cluster.try_call(
        {.key = folder.key, .action = "list", .path = folder.path, .op = std::move(op)});
  };
  std::vector<ObjectInfo> entries;
  for (std::string after;;) {
    Answer answer =
        ask("LISTSTATUS_BATCH" + (after.empty() ? "" : "&startAfter=" + percent_encode(after)));
    // Before Hadoop 2.8, and in some gateways, there are no pages.
    const bool is_whole = after.empty() && answer.fault.kind == Kind::kUnsupported;
    if (is_whole) answer = ask("LISTSTATUS");
    if (answer.fault.kind == Kind::kNotFound) return {};
    if (answer.fault) throw answer.fault.error(folder.key, "list");
    const Field body = parse_answer(answer, folder.key);
    if (is_whole) {
      add_entries(body, folder.key, entries);
      return entries;
    }
    const Field page = body["DirectoryListing"];
    std::string last = add_entries(page["partialListing"], folder.key, entries);
    if (page["remainingEntries"].integer() == 0) return entries;
    if (last.empty() || last == after) throw page.complaint("does not move on to the next page");
    after = std::move(last);
  }
}

void remove(Cluster& cluster, const Target& target) {
  const Answer answer = cluster.try_call({.key = target.key,
                                          .action = "remove",
                                          .method = "DELETE",
                                          .path = target.path,
                                          .op = "DELETE&recursive=false"});
  if (answer.fault && answer.fault.kind != Kind::kNotFound) {
    throw answer.fault.error(target.key, "remove");
  }
}

unsigned replication(Cluster& cluster, const Target& file) {
  const Answer answer = cluster.try_call(
      {.key = file.key, .action = "look up", .path = file.path, .op = "GETFILESTATUS"});
  if (answer.fault) throw answer.fault.error(file.key, "look up");
  const Field status = parse_answer(answer, file.key)["FileStatus"];
  if (status["type"].text() == "DIRECTORY") {
    throw Error(Code::kNotFound, "{}: it is a folder, and only files are replicated", file.key);
  }
  // Such a file reports one copy, whatever its policy.
  const std::optional<Field> is_coded = status.find("ecBit");
  if ((is_coded && is_coded->boolean()) || status.find("ecPolicy")) {
    throw Error(Code::kUnsupported, "{}: it is erasure-coded, not replicated", file.key)
        .with_hint("copy it to a folder that has had `hdfs ec -setPolicy -replicate`");
  }
  return static_cast<unsigned>(status["replication"].integer(0, kMostCopies));
}

void set_replication(Cluster& cluster, const Target& file, unsigned copies) {
  const std::string action = fmt::format("set its replication to {}", copies);
  if (copies == 0 || copies > kMostCopies) {
    throw Error(Code::kUsage, "{}: cannot {}: HDFS takes 1 to {}", file.key, action, kMostCopies);
  }
  const Answer answer =
      cluster.try_call({.key = file.key,
                        .action = action,
                        .method = "PUT",
                        .path = file.path,
                        .op = fmt::format("SETREPLICATION&replication={}", copies)});
  if (answer.fault) throw answer.fault.error(file.key, action);
  if (parse_answer(answer, file.key)["boolean"].boolean()) return;
  // A bare "false" stands for an absent file, a folder or erasure coding. This throws for each.
  replication(cluster, file);
  throw Error(Code::kIo, "{}: cannot {}: the name node refuses", file.key, action);
}

}  // namespace headrace::webhdfs
