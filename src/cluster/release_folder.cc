#include "cluster/release_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/checksum.h"
#include "base/text.h"
#include "base/workers.h"
#include "cluster/prefix.h"
#include "net/http.h"
#include "store/local_file.h"
#include "store/read_ahead.h"

namespace headrace::cluster {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kPieceBytes = 2 * kMiB;
constexpr unsigned kFilesAtOnce = 4;
constexpr std::string_view kPartial = ".partial";

struct File {
  std::string name;
  std::string place;
  std::string version;
  uint64_t size = 0;
  uint32_t crc = 0;
};

std::vector<File> files_of(const Field& release) {
  std::vector<File> files;
  for (const Field& file : release["files"].elements()) {
    files.push_back({percent_decode(file["name"].text()), percent_decode(file["place"].text()),
                     file["version"].text(), file["size"].integer(),
                     static_cast<uint32_t>(file["crc32c"].integer())});
    if (files.back().name.empty() || !is_clean("/" + files.back().name))
      throw file["name"].complaint("would lead out of the release's folder");
  }
  return files;
}

// Calls `use` with each piece, and returns their checksum.
uint32_t stream(const Reader& reader, const std::function<void(std::string_view)>& use) {
  const uint64_t size = reader.info().size;
  std::string piece;
  uint32_t crc = 0;
  for (uint64_t at = 0; at < size; at += kPieceBytes) {
    check_interrupt();
    piece.resize(std::min(kPieceBytes, size - at));
    reader.read(at, piece);
    crc = join_crc32c(crc, crc32c(piece), piece.size());
    use(piece);
  }
  return crc;
}

bool is_sound(const Place& copy, const File& file) {
  const auto found = copy.stat();
  return found && !found->is_folder && found->size == file.size &&
         stream(*copy.open(), [](std::string_view) {}) == file.crc;
}

void fetch(const File& file, const Place& copy, const ReleaseFolder::Open& open,
           const ReadAhead& ahead) {
  const auto reader = ahead.wrap(open({file.place, file.version, file.size}));
  reader->will_need({0, file.size});
  const auto writer = copy.create();
  if (stream(*reader, [&writer](std::string_view piece) { writer->append(piece); }) != file.crc) {
    reader->forget({0, file.size});
    throw Error(Code::kCorrupt, "{}: does not match the checksum that was published", file.place);
  }
  writer->commit();
  if (!is_sound(copy, file))
    throw Error(Code::kCorrupt, "{}: was damaged on its way to the disk", copy.key);
}

void rename_durably(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) throw system_error(errno, "replace", to);
  ::fsync(Descriptor(fs::path(to).parent_path(), O_RDONLY | O_DIRECTORY, "open").get());
}

bool is_content(std::string_view name) {
  if (name.ends_with(kPartial)) name.remove_suffix(kPartial.size());
  return name.size() == 16 && name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

ReleaseFolder::ReleaseFolder(const Place& folder) : folder_(folder.direct()) {
  if (folder_.is_remote())
    throw Error(Code::kUsage, "a follower needs a folder on this host, not {}", folder_.key);
  claim_ = folder_.store->claim((folder_ / "releases").key);
  std::error_code ignored;
  const fs::file_status link = fs::symlink_status((folder_ / "current").key, ignored);
  if (fs::exists(link) && !fs::is_symlink(link)) {
    throw Error(Code::kExists, "{}: is not a link", (folder_ / "current").key)
        .with_hint("move it away; a follower keeps its link there");
  }
}

std::string ReleaseFolder::path_of(const std::string& content) const {
  return (folder_ / "releases" / content).key;
}

std::string ReleaseFolder::download(const Field& release, const ReleaseFolder::Open& open) const {
  const std::vector<File> files = files_of(release);
  std::string content = digest_of(dump_json(release["files"].json())).substr(0, 16);
  const Place whole = folder_ / "releases" / content;
  const Place into = whole.stat() ? whole : whole.with_suffix(kPartial);
  into.store->clear_abandoned(into.key, Duration::zero());
  const ReadAhead ahead(
      {.budget_bytes = 64 * kMiB, .largest_piece_bytes = kPieceBytes, .threads = 16});
  parallel_for(files.size(), kFilesAtOnce, [&](size_t i) {
    const Place copy = into / files[i].name;
    if (!is_sound(copy, files[i])) fetch(files[i], copy, open, ahead);
  });
  if (into.key == whole.key) return content;
  const std::array<timespec, 2> never{};  // See `make_current`.
  ::utimensat(AT_FDCWD, into.key.c_str(), never.data(), 0);
  rename_durably(into.key, whole.key);
  return content;
}

std::string ReleaseFolder::current() const {
  std::error_code ignored;
  return fs::read_symlink((folder_ / "current").key, ignored).filename();
}

void ReleaseFolder::make_current(const std::string& content) const {
  const std::string link = (folder_ / "current").key;
  const std::string next = (folder_ / ".next").key;
  ::unlink(next.c_str());
  if (::symlink(("releases/" + content).c_str(), next.c_str()) != 0)
    throw system_error(errno, "create", next);
  std::error_code ignored;  // Its time says when it was last current.
  fs::last_write_time(path_of(content), fs::file_time_type::clock::now(), ignored);
  rename_durably(next, link);
}

void ReleaseFolder::tidy(const std::vector<std::string>& contents, size_t spare) const {
  std::vector<ObjectInfo> found = folder_.store->list((folder_ / "releases").key);
  std::ranges::sort(found, std::greater(), &ObjectInfo::modified_ms);
  for (const ObjectInfo& entry : found) {
    const std::string name = fs::path(entry.key).filename();
    if (!is_content(name) || name == current() || std::ranges::count(contents, name) > 0) continue;
    if (!name.ends_with(kPartial) && entry.modified_ms > 0 && spare > 0) {
      --spare;
      continue;
    }
    // Under this name a folder that is half removed cannot pass for whole.
    const std::string doomed =
        name.ends_with(kPartial) ? entry.key : entry.key + std::string(kPartial);
    std::error_code ignored;
    fs::rename(entry.key, doomed, ignored);
    fs::remove_all(doomed, ignored);
  }
}

}  // namespace headrace::cluster
