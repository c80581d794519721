#include "volume/store_writer.h"

#include "volume/contents.h"
#include "volume/snapshot.h"
#include "volume/upload.h"

namespace headrace::volume {
namespace {

constexpr Duration kLongestTidying = std::chrono::seconds(5);

class FileWriter final : public Writer {
 public:
  FileWriter(std::shared_ptr<LazyVolume> lazy, Path path, std::string key, IfExists if_exists)
      : lazy_(std::move(lazy)),
        path_(std::move(path)),
        key_(std::move(key)),
        if_exists_(if_exists) {
    lazy_->use("write", key_, [this](const std::shared_ptr<Volume>& volume) {
      volume_ = volume;
      near_ = admit_early(*volume_, path_, 0);
      draft_.emplace(*volume_->pool(), volume_->enrolment(), near_);
    });
  }

  // What it leaves is garbage collection's in any case, but only once the session has ended.
  ~FileWriter() override {
    if (generation_ != fork_generation() || (!upload_ && refused_.objects.empty())) return;
    try {
      const Interruptible whatever_the_caller_was_told([] {});
      const TimeLimit limit(kLongestTidying, "dropping a file");
      lazy_->use("drop", key_, [this](const auto& /*volume*/) {
        volume_->session().run({}, [this](Edit& edit) { add_objects(edit, refused_); });
        if (upload_) abort_upload(*volume_, *upload_);
      });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): see above.
    }
  }

  FileWriter(const FileWriter&) = delete;
  FileWriter& operator=(const FileWriter&) = delete;

  void expect_size(uint64_t bytes) override {
    advance([&](Draft& /*draft*/) { admit(bytes); });
  }

  void append(std::string_view bytes) override {
    while (!bytes.empty()) {
      const std::string_view some = bytes.substr(0, kObjectBytes - (size_ % kObjectBytes));
      advance([&](Draft& draft) {
        admit(size_ + some.size());
        draft.write(size_, some);
        size_ += some.size();
        if (draft.is_large() && size_ % kObjectBytes == 0) stage(draft);
      });
      bytes.remove_prefix(some.size());
    }
  }

  void commit() override {
    advance([this](Draft& draft) { publish(draft.finish()); });
    draft_.reset();
  }

  std::string version() const override { return version_; }

 private:
  void advance(const std::function<void(Draft&)>& step) {
    if (failure_) std::rethrow_exception(failure_);
    try {
      lazy_->use("write", key_, [&](const auto& /*volume*/) {
        if (!draft_) throw Refusal(EBADF, key_);
        step(*draft_);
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

  // One commit takes only so much.
  void stage(Draft& draft) {
    if (!upload_) {
      upload_ = begin_upload(*volume_, near_);
      pin_ = volume_->session().pin(upload_->inode);
    }
    const Written written = draft.finish(false);
    volume_->session().run({.taken = {upload_->inode}}, [&, upload = *upload_](Edit& edit) {
      add_to_upload(edit, upload, written);
    });
    draft_.emplace(*volume_->pool(), volume_->enrolment(), near_);
  }

  void publish(Written written) {
    const auto placing = [&](Edit& edit, const Name& name, Id id) {
      lazy_->claims().check(*volume_, edit, path_);
      if (upload_) {
        add_to_upload(edit, *upload_, written);
        version_ = finish_upload(edit, *upload_, size_, name, if_exists_);
        return;
      }
      const Inode& file = make(edit, id, name, vacate(edit, name, if_exists_));
      edit.admit(file.quota, {static_cast<int64_t>(size_), 0}, name.text);
      version_ = version_of(splice(edit, id, written));
    };
    try {
      edit_at(*volume_, path_, upload_ ? Needs{.taken = {upload_->inode}} : Needs(), placing);
    } catch (const Refusal& refusal) {
      // After EIO it may have been committed.
      if (refusal.errno_value() != EIO) refused_ = std::move(written);
      version_.clear();
      throw;
    }
    upload_.reset();
  }

  std::shared_ptr<LazyVolume> lazy_;
  Path path_;
  std::string key_;
  IfExists if_exists_;
  uint64_t generation_ = fork_generation();
  std::shared_ptr<Volume> volume_;
  Id near_ = 0;
  std::optional<Draft> draft_;
  std::optional<Upload> upload_;
  std::shared_ptr<void> pin_;
  Written refused_;
  uint64_t size_ = 0;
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
