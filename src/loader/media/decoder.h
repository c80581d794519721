// Decodes a rank's items, the earliest batch's first: on its own threads, or on nodes.
//
// Items go to nodes only while this rank is short of CPU, those first that save it the most for
// each byte sent. One that a node declines, or is late with, is decoded here.
#pragma once

#include <set>

#include "base/workers.h"
#include "loader/media/offload.h"

namespace headrace {

struct DecoderOptions {
  unsigned threads = 1;
  uint64_t memory_bytes = 0;  // For bytes read ahead, and as much again for results on their way.
  Duration timeout{};         // For one item.
};

// Thread-safe.
class Decoder {
 public:
  struct Outcome {
    std::exception_ptr failure;
    Duration time{};
    bool is_from_node = false;
    bool was_late = false;
  };

  struct Task {
    Decoding work;
    Buffer buffer;
    uint64_t offset = 0;
  };

  // `offload` may be null.
  Decoder(const DecoderOptions& options, std::unique_ptr<Offload> offload);
  ~Decoder();
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  unsigned threads() const { return options_.threads; }

  // Batches are numbered from 0 by their `turn`. It throws only if the thread is interrupted.
  std::vector<Outcome> run(uint64_t turn, std::vector<Task> tasks);

  // The consumer asks for a batch, and has taken one.
  void note_asking();
  void note_taken();

 private:
  struct Group;
  struct Entry;
  using Entries = std::map<std::tuple<uint64_t, uint64_t, uint64_t>, std::shared_ptr<Entry>>;

  // These need the lock.
  void enqueue(const std::shared_ptr<Entry>& entry);
  std::shared_ptr<Entry> take(Entries& from, Entries::iterator which);
  std::shared_ptr<Entry> choose();
  void dispatch();
  bool start_read();
  bool start_send();
  bool is_short_of_cpu() const;
  double seconds_for(uint64_t cost) const;
  double seconds_until(uint64_t turn) const;
  void finish(Entry& entry, const Outcome& outcome);

  void work(const std::stop_token& stop);
  Outcome decode(Entry& entry) const;
  void read(const std::shared_ptr<Entry>& entry);
  void send(const std::shared_ptr<Entry>& entry, const Offload::Offer& offer, Duration within);

  DecoderOptions options_;
  std::unique_ptr<Offload> offload_;

  std::mutex mutex_;
  std::condition_variable_any wanted_;
  Entries unread_;
  Entries ready_;
  Entries away_;
  uint64_t entries_ = 0;
  uint64_t waiting_cost_ = 0;  // Of the unread and the ready.
  uint64_t unread_cost_ = 0;
  uint64_t reading_cost_ = 0;
  uint64_t read_bytes_ = 0;
  uint64_t away_bytes_ = 0;
  unsigned reads_ = 0;
  unsigned sends_ = 0;
  uint64_t last_turn_ = 0;

  // Recent means.
  double spent_seconds_ = 1e-3;
  double spent_cost_ = 1e6;
  double read_seconds_ = 0;
  double step_seconds_ = 0;       // The consumer's own.
  Clock::time_point starved_at_;  // When a thread last waited long for reads.
  uint64_t taken_turns_ = 0;
  std::optional<Clock::time_point> taken_at_;  // None while the consumer waits.

  bool is_stopping_ = false;
  std::unique_ptr<Workers> waiters_;
  std::vector<std::jthread> threads_;
};

}  // namespace headrace
