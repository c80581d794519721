#include "cluster/disk/disk_reader.h"

#include "base/text.h"
#include "base/workers.h"

namespace headrace::cluster {
namespace {

constexpr unsigned kPartsAtOnce = 4;

class DiskReader final : public Reader {
 public:
  DiskReader(std::shared_ptr<DiskLink> link, ObjectInfo info)
      : link_(std::move(link)), info_(std::move(info)) {}

  const ObjectInfo& info() const override { return info_; }
  bool is_remote() const override { return true; }

  void read(uint64_t offset, std::span<char> out) const override {
    if (offset > info_.size || out.size() > info_.size - offset) {
      throw Error(Code::kCorrupt, "{}: has {} bytes, and {} are wanted from byte {}",
                  printable(info_.key), info_.size, out.size(), offset);
    }
    parallel_for(divide_up(out.size(), kDiskPartBytes), kPartsAtOnce, [&](size_t part) {
      const uint64_t start = part * kDiskPartBytes;
      read_part(offset + start, out.subspan(start, std::min(kDiskPartBytes, out.size() - start)));
    });
  }

 private:
  void read_part(uint64_t offset, std::span<char> out) const {
    link_->send({.route = "object",
                 .key = info_.key,
                 .action = "read",
                 .parameters = fmt::format("&offset={}&length={}&size={}&version={}", offset,
                                           out.size(), info_.size, percent_encode(info_.version)),
                 .into = out});
  }

  std::shared_ptr<DiskLink> link_;
  ObjectInfo info_;
};

}  // namespace

std::shared_ptr<Reader> make_disk_reader(std::shared_ptr<DiskLink> link, ObjectInfo info) {
  return std::make_shared<DiskReader>(std::move(link), std::move(info));
}

}  // namespace headrace::cluster
