// s3_shell BUCKET PROFILE: lets the Python tests call one S3 store. Each line of input is a JSON
// array, an operation and its arguments, and gets a line of JSON back. Bytes travel in files.
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/workers.h"
#include "store/archive.h"
#include "store/directory_store.h"
#include "store/forwarding_store.h"
#include "store/place.h"
#include "store/s3/s3_store.h"

namespace headrace {
namespace {

class Shell {
 public:
  Shell(std::string bucket, std::string profile)
      : bucket_(std::move(bucket)), profile_(std::move(profile)) {}

  Json run(const Json& line) {
    if (!store_) store_ = make_s3_store(bucket_, profile_);
    const std::string operation = line[0];
    if (operation == "interrupt") {  // After so many milliseconds of the operation that follows.
      const Interruptible soon([end = Clock::now() + std::chrono::milliseconds(line[1])] {
        if (Clock::now() > end) throw Error(Code::kCancelled, "interrupted");
      });
      return write(line[2][0], line[2]);
    }
    if (operation == "server") return store_->server() + store_->query();
    if (auto result = archive(operation, line)) return *result;
    if (auto result = look(operation, line)) return *result;
    return write(operation, line);
  }

 private:
  std::string key(const std::string& name) const {
    return "s3://" + bucket_ + (name.empty() ? "" : "/" + name);
  }

  // A folder's name ends in '/'.
  std::string name_of(const ObjectInfo& info) const {
    return (info.key + (info.is_folder ? "/" : "")).substr(key("").size() + 1);
  }

  static Place file(const Json& path) { return {make_directory_store(), path}; }

  std::optional<Json> archive(const std::string& operation, const Json& line) {
    // As behind a meter and a cache.
    Archive& classes = *archive_of(
        {std::make_shared<ForwardingStore>(std::make_shared<ForwardingStore>(store_)), key("")});
    if (operation == "thaw_of") {
      return Json{"readable", "frozen",
                  "thawing"}[static_cast<size_t>(classes.thaw_of(key(line[1])))];
    }
    if (operation == "put_in_class") {
      classes.put_in_class(key(line[1]), file(line[2]).read(kGiB), line[3]);
    } else if (operation == "thaw") {
      classes.thaw(key(line[1]), line[2], line[3]);
    } else {
      return std::nullopt;
    }
    return Json();
  }

  std::optional<Json> look(const std::string& operation, const Json& line) {
    Json names = Json::array();
    const auto visit = [&](const ObjectInfo& info) { names.push_back(name_of(info)); };
    if (operation == "stat") {
      const auto info = store_->stat(key(line[1]));
      if (!info) return Json();
      return info->is_folder ? Json("folder") : Json(info->size);
    }
    if (operation == "checksums") {
      const StoredChecksums known = store_->checksums(store_->open(key(line[1]))->info());
      return Json{known.crc32c ? Json(*known.crc32c) : Json(), known.md5};
    }
    if (operation == "list") {
      std::ranges::for_each(store_->list(key(line[1])), visit);
    } else if (operation == "walk") {
      store_->walk(key(line[1]), visit);
    } else if (operation == "stat_on_threads") {
      parallel_for(16, 16, [&](size_t) { store_->stat(key(line[1])); });
    } else if (operation == "open") {
      reader_ = store_->open(key(line[1]));
    } else if (operation == "open_listed") {
      reader_ = store_->open_version(store_->list(key(line[1])).at(0));
    } else if (operation == "read") {
      file(line[3]).write(read_range(*reader_, {line[1], line[2]}));
    } else {
      return std::nullopt;
    }
    return names;
  }

  Json write(const std::string& operation, const Json& line) {
    if (operation == "write") {
      Place{store_, key(line[1])}.write(file(line[2]).read(kGiB),
                                        line[3] ? IfExists::kFail : IfExists::kReplace);
    } else if (operation == "write_at_once") {  // So many writers, on one thread.
      const std::string piece(kMiB, 'x');
      std::vector<std::unique_ptr<Writer>> writers(line[1].get<size_t>());
      for (size_t i = 0; i < writers.size(); ++i) {
        writers[i] = store_->create(key(std::to_string(i)), IfExists::kReplace);
      }
      for (size_t i = 0; i < writers.size() * line[2].get<size_t>(); ++i) {
        writers[i % writers.size()]->append(piece);
      }
      for (const auto& writer : writers) writer->commit();
    } else if (operation == "remove") {
      store_->remove(key(line[1]));
    } else if (operation == "remove_many") {
      std::vector<std::string> keys;
      for (const Json& name : line[1]) keys.push_back(key(name));
      store_->remove_many(keys);
    } else if (operation == "clear_abandoned") {
      store_->clear_abandoned(key(line[1]), std::chrono::seconds(line[2]));
    } else {
      throw Error(Code::kUsage, "there is no operation {}", operation);
    }
    return {};
  }

  std::string bucket_;
  std::string profile_;
  std::shared_ptr<Store> store_;
  std::shared_ptr<Reader> reader_;
};

Json answer(Shell& shell, const std::string& line) {
  static const std::map<Code, std::string> names{{Code::kNotFound, "not found"},
                                                 {Code::kExists, "exists"},
                                                 {Code::kChanged, "changed"},
                                                 {Code::kCancelled, "cancelled"}};
  try {
    return {{"result", shell.run(Json::parse(line))}};
  } catch (const Error& problem) {
    const char* const other = is_frozen(problem) ? "frozen" : "other";
    return {{"error", fmt::format("[{}] {}; hint: {}",
                                  names.contains(problem.code()) ? names.at(problem.code()) : other,
                                  problem.what(), problem.hint())}};
  }
}

}  // namespace
}  // namespace headrace

// NOLINTNEXTLINE(bugprone-exception-escape): a test that misuses it should see it die.
int main(int count, char** arguments) {
  if (count != 3) return 2;
  headrace::Shell shell(arguments[1], arguments[2]);
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << headrace::dump_json(headrace::answer(shell, line)) << '\n' << std::flush;
  }
}
