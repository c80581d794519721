#include "volume/store_writer.h"

#include "base/exit_gate.h"
#include "volume/snapshot.h"
#include "volume/staging.h"

namespace headrace::volume {
namespace {

class FileWriter final : public Writer {
 public:
  FileWriter(std::shared_ptr<LazyVolume> lazy, Path path, std::string key, IfExists if_exists)
      : lazy_(std::move(lazy)),
        path_(std::move(path)),
        key_(std::move(key)),
        if_exists_(if_exists) {
    lazy_->use("write", key_, [this](const std::shared_ptr<Volume>& volume) {
      volume_ = volume;
      staging_.emplace(*volume_, admit_early(*volume_, path_, 0));
    });
  }

  ~FileWriter() override {
    if (generation_ != fork_generation() || !staging_) return;
    try {
      const ExitGate gate;
      staging_->abandon();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the process is ending.
    }
  }

  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;

  void expect_size(uint64_t bytes) override {
    advance([&](Staging& /*staging*/) { admit(bytes); });
  }

  void append(std::string_view bytes) override {
    advance([&](Staging& staging) {
      admit(staging.size() + bytes.size());
      staging.append(bytes);
    });
  }

  void commit() override {
    advance([this](Staging& staging) { publish(staging); });
    staging_.reset();
  }

  std::string version() const override { return version_; }

 private:
  void advance(const std::function<void(Staging&)>& step) {
    if (failure_) std::rethrow_exception(failure_);
    try {
      lazy_->use("write", key_, [&](const auto& /*volume*/) {
        if (!staging_) throw Refusal(EBADF, key_);
        step(*staging_);
      });
    } catch (...) {
      failure_ = std::current_exception();
      throw;
    }
  }

  void admit(uint64_t bytes) {
    if (bytes < admitted_bytes_ + kObjectBytes) return;
    admit_early(*volume_, path_, bytes);
    admitted_bytes_ = bytes;
  }

  void publish(Staging& staging) {
    const Needs needs = staging.finish();
    std::string version;
    staging.commit([&] {
      edit_at(*volume_, path_, needs, [&](Edit& edit, const Name& name, Id id) {
        lazy_->claims().check(*volume_, edit, path_);
        version = version_of(staging.place(edit, id, name, vacate(edit, name, if_exists_)));
      });
    });
    version_ = std::move(version);
  }

  std::shared_ptr<LazyVolume> lazy_;
  Path path_;
  std::string key_;
  IfExists if_exists_;
  uint64_t generation_ = fork_generation();
  std::shared_ptr<Volume> volume_;
  std::optional<Staging> staging_;
  uint64_t admitted_bytes_ = 0;
  std::string version_;
  std::exception_ptr failure_;
};

}  // namespace

std::unique_ptr<Writer> make_writer(std::shared_ptr<LazyVolume> volume, Path path, std::string key,
                                    IfExists if_exists) {
  return std::make_unique<FileWriter>(std::move(volume), std::move(path), std::move(key),
                                      if_exists);
}

}  // namespace headrace::volume
