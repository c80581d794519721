#include "volume/dump.h"

#include "volume/attach.h"
#include "volume/attributes.h"
#include "volume/progress.h"
#include "volume/quota_changes.h"
#include "volume/removal.h"
#include "volume/trash.h"
#include "volume/upkeep_fixture.h"

namespace headrace::volume {
namespace {

DumpDecoder decoder_of(std::string_view bytes) {
  return {[bytes](std::span<char> out) mutable {
            const size_t count = bytes.copy(out.data(), out.size());
            bytes.remove_prefix(count);
            return count;
          },
          "the dump"};
}

// Without its header and its id counters, which differ from copy to copy.
std::string rows_of(std::string_view bytes) {
  DumpDecoder decoder = decoder_of(bytes);
  DumpEncoder encoder;
  std::string rows;
  while (const auto page = decoder.next()) {
    if (dump_tables()[page->table].name != "counter") rows += encoder.page(*page);
  }
  return rows;
}

class VolumeDump : public UpkeepTest {
 protected:
  VolumeDump() {
    const Id directory = make_directory(volume, {kRoot, "d"});
    set_attribute(volume, make_file(volume, {directory, "tiny\xff"}, "bytes"), "user.a", "");
    make_file(volume, {directory, "large"}, random_bytes(kMiB, 1));
    make_file(volume, {kRoot, "removed"}, "gone");
    unlink(volume, {kRoot, "removed"});
    set_quota(volume, find_spot(volume, "d"), {.bytes = kGiB});
    (scratch / "source/file").write("attached");
    attach(volume, "in", scratch / "source", {});
    volume.enrolment().leave();
  }

  static std::string dumped(const Catalog& from, const std::string& name) {
    std::string bytes;
    dump(from, name, [&](std::string_view more) { bytes += more; });
    return bytes;
  }
  std::string dumped() const { return dumped(catalog, description.name); }

  Loaded load_copy(std::string_view bytes, bool is_forced = false) const {
    DumpDecoder decoder = decoder_of(bytes);
    return load_dump(other, decoder, {.name = "copy", .is_forced = is_forced}, opener);
  }

  void expect_nothing_left() const {
    EXPECT_TRUE(other.list().empty());
    check_marks(description, 0, folder(), read_marks(folder()));
  }

  Catalog other{(scratch / "other.db").key};
};

TEST_F(VolumeDump, CarriesEveryRowAndTheTenure) {
  const Id directory = make_directory(volume, {kRoot, "many"});
  for (int number = 0; number < 600; ++number)
    make_file(volume, {directory, std::to_string(number)}, random_bytes(4000, number));
  // Further than the load's own skip can reach.
  for (int time = 0; time < 4; ++time) skip_ids(catalog.tables_of(description));
  const std::string bytes = dumped();
  EXPECT_TRUE(fails([&] { load_copy(bytes); }, Code::kDenied, "in use"));
  EXPECT_EQ(load_copy(bytes, true).warnings.size(), 1);
  EXPECT_TRUE(rows_of(dumped(other, "copy")) == rows_of(bytes));
  Volume copy(other, "copy", opener);
  EXPECT_GT(make_file(copy, {directory, "new"}, random_bytes(kMiB, 2)),
            find_spot(copy, "many/599").inode.id + (Id{5} << 32));
  restore(copy, "removed", {});
  EXPECT_EQ(read_all(copy, find_spot(copy, "removed").inode.id), "gone");
  EXPECT_EQ(attach(copy, "in", scratch / "source", {}).unchanged, 1);
  EXPECT_EQ(list_quotas(copy, find_spot(copy, "d")).at(0).quota.most.bytes, kGiB);
  EXPECT_EQ(problems_of(copy), Words());
  EXPECT_TRUE(fails([&] { collect_garbage(volume, kAtOnce); }, Code::kDenied));
}

TEST_F(VolumeDump, IsOfOneMoment) {
  const Id file = make_file(volume, {kRoot, "file"});
  for (uint64_t at = 0; at < 300; ++at) write_at(volume, file, at * kMiB, random_bytes(40000, at));
  std::string bytes;
  int calls = 0;
  dump(catalog, description.name, [&](std::string_view more) {
    make_file(volume, {kRoot, std::to_string(++calls)}, "late");
    write_at(volume, file, calls * kGiB, "late");
    bytes += more;
  });
  ASSERT_GT(calls, 1);
  load_copy(bytes, true);
  Volume copy(other, "copy", opener);
  EXPECT_EQ(stat(copy, file).extents, 300);
  EXPECT_EQ(problems_of(copy), Words());
}

TEST_F(VolumeDump, IsRefusedWithAnyByteChangedOrMissing) {
  const std::string bytes = dumped();
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 1;
    ASSERT_NE(refusal_of([&] { rows_of(changed); }), 0) << at;
    ASSERT_TRUE(fails([&] { rows_of(bytes.substr(0, at)); }, Code::kCorrupt)) << at;
  }
  EXPECT_TRUE(fails([&] { load_copy(bytes + "\n"); }, Code::kCorrupt, "more follows"));
  EXPECT_TRUE(
      fails([&] { load_copy(bytes.substr(0, bytes.size() - 1)); }, Code::kCorrupt, "cut short"));
  EXPECT_TRUE(
      fails([&] { load_copy("HRVOLUME\2" + bytes.substr(9)); }, Code::kUnsupported, "version 2"));
  expect_nothing_left();
}

TEST_F(VolumeDump, SaysThatItsObjectsHaveBeenCollected) {
  const std::string bytes = dumped();
  unlink(volume, {find_spot(volume, "d").inode.id, "large"});
  collect_garbage(volume, kAtOnce);
  EXPECT_TRUE(fails([&] { load_copy(bytes); }, Code::kDenied, "lacks 1 object"));
  expect_nothing_left();
  EXPECT_EQ(load_copy(bytes, true).warnings.size(), 1);
  Volume copy(other, "copy", opener);
  EXPECT_EQ(problems_of(copy), Words{"missing d/large"});
}

TEST_F(VolumeDump, DoesNotDoomWhatWasWrittenAfterIt) {
  const std::string bytes = dumped();
  sleep_interruptibly(std::chrono::milliseconds(30));
  make_file(volume, {kRoot, "later"}, random_bytes(kMiB, 2));
  EXPECT_TRUE(fails([&] { load_copy(bytes); }, Code::kDenied, "1 object written after the dump"));
  expect_nothing_left();
}

TEST_F(VolumeDump, DoesNotTakeThePoolFromALaterCopyOrANeighbour) {
  const std::string bytes = dumped();
  const auto load_beside = [&] {
    DumpDecoder decoder = decoder_of(bytes);
    load_dump(catalog, decoder, {.name = description.name + "2"}, opener);
  };
  EXPECT_TRUE(fails(load_beside, Code::kDenied, "would lose its pool"));
  load_copy(bytes);
  EXPECT_TRUE(fails(load_beside, Code::kDenied, "another copy"));
}

TEST_F(VolumeDump, LeavesThePoolToTheCopyWhenTheOriginalIsRemoved) {
  load_copy(dumped());
  const Place folder = this->folder();
  EXPECT_FALSE(remove_volume(catalog, description.name, opener, false).owned_pool);
  EXPECT_EQ(stored().size(), 1);
  EXPECT_EQ(remove_volume(other, "copy", opener, false).objects, 1);
  EXPECT_FALSE(folder.stat());
  EXPECT_TRUE((scratch / "source/file").stat());
}

TEST_F(VolumeDump, KeepsThePoolOfALoadThatWasKilledAtItsLastStep) {
  other.withdraw(load_copy(dumped()).volume);
  EXPECT_FALSE(remove_volume(other, "copy", opener, false).owned_pool);
  EXPECT_EQ(stored().size(), 1);
}

}  // namespace
}  // namespace headrace::volume
