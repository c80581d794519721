// A process's view of its servers, which counts what it does and can fail at any step of a commit.
#pragma once

#include <atomic>
#include <thread>

#include "base/error.h"
#include "db/database.h"

namespace headrace::volume {

// The steps are the moments before and after each prepare, commit and settling.
struct Fate {
  void step() {
    check();
    if (steps_left.fetch_sub(1) != 0) return;
    has_struck = true;
    check();
    throw Error(Code::kIo, "the connection broke");
  }
  void check() const {
    if (has_struck && is_fatal) throw Error(Code::kIo, "the process is dead").with_errno(EIO);
  }

  std::atomic<int64_t> steps_left{-1};  // Before the one that fails.
  std::atomic<bool> is_fatal{false};    // Nothing works after that one.
  std::atomic<bool> has_struck{false};
  std::atomic<int> prepares{0};

  std::vector<std::pair<std::string, db::Access>> begun;  // With the server's name.
};

class MortalBranch final : public db::Branch {
 public:
  MortalBranch(std::unique_ptr<db::Branch> real, Fate& fate)
      : real_(std::move(real)), fate_(fate) {}

  db::Rows query(std::string_view text, db::Values values) override {
    return real_->query(text, values);
  }
  uint64_t execute(std::string_view text, db::Values values) override {
    return real_->execute(text, values);
  }
  void post(std::string_view text, db::Values values) override { real_->post(text, values); }
  void post_rows(std::string_view head, size_t width, db::Values values,
                 std::string_view tail) override {
    real_->post_rows(head, width, values, tail);
  }
  db::Rows query_in(std::string_view head, db::Values values, db::Values keys) override {
    return real_->query_in(head, values, keys);
  }
  void lock(std::span<const db::Lock> locks) override { real_->lock(locks); }
  bool try_lock(db::Lock lock) override { return real_->try_lock(lock); }
  int64_t now_ms() override { return real_->now_ms(); }
  void send() override { real_->send(); }
  void await_prepared(std::string_view prefix) override { real_->await_prepared(prefix); }

  void commit() override {
    fate_.step();
    real_->commit();
    fate_.step();
  }
  void prepare(const std::string& name) override {
    fate_.step();
    real_->prepare(name);
    ++fate_.prepares;
    fate_.step();
  }

 private:
  std::unique_ptr<db::Branch> real_;
  Fate& fate_;
};

// Only the thread that has made it has a fate: a heartbeat takes no step and is not counted.
class MortalDatabase final : public db::Database {
 public:
  MortalDatabase(std::shared_ptr<db::Database> real, Fate& fate,
                 std::thread::id thread = std::this_thread::get_id())
      : real_(std::move(real)), fate_(fate), thread_(thread) {}

  const std::string& name() const override { return real_->name(); }
  bool is_sqlite() const override { return false; }
  void transact(const Work& work, db::Durability durability) override {
    fate_.check();
    real_->transact(work, durability);
  }
  void read(const Work& work) override {
    fate_.check();
    real_->read(work);
  }
  std::unique_ptr<db::Branch> begin(db::Access access) override {
    fate_.check();
    if (std::this_thread::get_id() != thread_) return real_->begin(access);
    fate_.begun.emplace_back(name(), access);
    if (access == db::Access::kRead) return real_->begin(access);
    return std::make_unique<MortalBranch>(real_->begin(access), fate_);
  }
  void settle(const std::string& name, bool commits) override {
    fate_.check();
    if (std::this_thread::get_id() != thread_) {
      real_->settle(name, commits);
      return;
    }
    fate_.step();
    real_->settle(name, commits);
    fate_.step();
  }
  std::shared_ptr<db::Database> peer(const std::string& url) override {
    return std::make_shared<MortalDatabase>(real_->peer(url), fate_, thread_);
  }

 private:
  std::shared_ptr<db::Database> real_;
  Fate& fate_;
  std::thread::id thread_;
};

}  // namespace headrace::volume
