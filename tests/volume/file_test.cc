#include "support/dice.h"
#include "support/faulty_store.h"
#include "volume/attributes.h"
#include "volume/compaction.h"
#include "volume/contents.h"
#include "volume/fixture.h"

namespace headrace::volume {
namespace {

class VolumeFile : public VolumeTest {
 protected:
  Contents contents_of(Id id) {
    return volume.tables().get([&](Scope& scope) { return read_contents(scope, id); });
  }

  Place object_of(Id id) {
    const Id object = contents_of(id).extents.all().at(0).object;
    return volume.pool()->place_of(volume.tables().get(
        [&](Scope& scope) { return read_objects(scope, {object}).at(object); }));
  }

  int64_t total(std::string_view statement) {
    return volume.tables().get([&](Scope& scope) {
      return scope.range(0).query(statement).at(0).integer(0) +
             scope.range(1).query(statement).at(0).integer(0);
    });
  }
};

// A file beside the string that it must equal.
struct Twin {
  void put(uint64_t offset, const std::string& bytes) {
    if (bytes.empty()) return;
    model.resize(std::max(model.size(), offset + bytes.size()));
    model.replace(offset, bytes.size(), bytes);
  }

  std::string part(Interval range) const {
    return model.substr(std::min(range.begin, model.size()), range.size());
  }

  std::shared_ptr<File> file;
  std::string model;
};

void change_at_random(Volume& volume, Dice& dice, Twin& twin, const Twin& source) {
  const Id id = twin.file->id();
  const uint64_t offset = dice.between(0, dice.pick({100 * kKiB, 3 * kMiB}));
  const uint64_t size = dice.between(1, dice.pick({10UL, 5000UL, 100 * kKiB, kMiB}));
  const Interval range{offset, offset + size};
  const uint64_t choice = dice.between(0, 11);
  if (choice < 6) {
    const std::string bytes = random_bytes(size, offset);
    twin.file->write(offset, bytes, 0);
    twin.put(offset, bytes);
  } else if (choice == 6) {
    change(volume, id, {.size = offset});
    twin.model.resize(offset);
  } else if (choice == 7) {
    edit_file(volume, id, [&](Edit& edit) { punch(edit, id, range, true); });
    twin.put(offset, std::string(size, '\0'));
  } else if (choice == 8) {
    const uint64_t to = dice.between(0, kMiB);
    edit_file(
        volume, id, [&](Edit& edit) { clone(edit, source.file->id(), range, id, to); },
        source.file->id());
    twin.put(to, source.part(range));
  } else if (choice == 9) {
    pack_rows(volume, {id, source.file->id()});
  } else {
    twin.file->commit(false, 0);
  }
}

TEST_F(VolumeFile, RandomChangesMatchAString) {
  const auto other = open_another();
  for (uint64_t seed = 0; seed < seeds(3); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    std::array<Twin, 2> twins;
    for (Twin& twin : twins)
      twin.file = volume.files().share(
          make_file(volume, {make_directory(volume, {kRoot, random_id()}), "f"}));
    for (int step = 0; step < 250; ++step) {
      Twin& twin = twins.at(dice.between(0, 1));
      change_at_random(volume, dice, twin, twins.at(dice.between(0, 1)));
      const uint64_t offset = dice.between(0, twin.model.size() + 10);
      std::string read(dice.between(1, 300 * kKiB), '?');
      const Interval asked{offset, offset + read.size()};
      read.resize(twin.file->read(offset, read));
      ASSERT_TRUE(read == twin.part(asked)) << step;
      ASSERT_EQ(stat(volume, twin.file->id()).size, twin.model.size()) << step;
    }
    for (const Twin& twin : twins) {
      twin.file->commit(false, 0);
      EXPECT_TRUE(read_all(*other, twin.file->id()) == twin.model);
    }
  }
  EXPECT_EQ(total("SELECT sum(live) FROM @objects"),
            total("SELECT sum(length) FROM @extents WHERE object > 0"));
  EXPECT_EQ(total("SELECT sum(bytes) FROM @usage"), total("SELECT sum(length) FROM @extents"));
  EXPECT_EQ(total("SELECT count(*) FROM @objects WHERE (live = 0) != (dropped_ms > 0)"), 0);
}

TEST_F(VolumeFile, ALongFileIsReadBackBeforeAndAfterItsCommit) {
  const std::string bytes = random_bytes((2 * kObjectBytes) + 12345, 1);
  const Id id = make_file(volume, {kRoot, "f"});
  const auto other = open_another();
  const std::shared_ptr<File> file = volume.files().share(id);
  for (uint64_t at = 0; at < bytes.size(); at += 700'001)
    file->write(std::nullopt, std::string_view(bytes).substr(at, 700'001), 0);
  EXPECT_TRUE(read_all(volume, id) == bytes);
  file->commit(true, 0);
  EXPECT_TRUE(read_all(*other, id) == bytes);
  EXPECT_LE(stat(*other, id).extents, 4);
}

TEST_F(VolumeFile, DamageIsAnErrorAndSparesTheRest) {
  const std::string bytes = random_bytes(2 * kMiB, 1);
  const Id id = make_file(volume, {kRoot, "f"}, bytes);
  flip_bit(object_of(id), kMiB + 5);
  std::string part(100, '?');
  EXPECT_TRUE(
      fails([&] { volume.files().share(id)->read(kMiB + 50, part); }, Code::kCorrupt, "checksum"));
  volume.files().share(id)->read(kMiB - 100, part);
  EXPECT_EQ(part, bytes.substr(kMiB - 100, 100));
  object_of(id).remove();
  EXPECT_EQ(refusal_of([&] { read_all(volume, id); }), EIO);

  const Id tiny = make_file(volume, {kRoot, "tiny"}, "abc");
  for (const char* damage : {"UPDATE @extents SET start = start + 1 WHERE inode = $1",
                             "DELETE FROM @extents WHERE inode = $1"}) {
    volume.tables().transact({0}, [&](Scope& scope) { scope.at(tiny).execute(damage, {tiny}); });
    EXPECT_TRUE(fails([&] { read_all(volume, tiny); }, Code::kCorrupt, "damaged"));
  }
}

TEST_F(VolumeFile, AFailedUploadFailsItsWritersAndKeepsWhatWasCommitted) {
  std::atomic<bool> is_full = false;
  Volume faulty(catalog, description.name,
                faulty_opener([&](std::string_view operation, const std::string& key) {
                  if (is_full && operation == "append") throw system_error(ENOSPC, "write", key);
                }));
  const Id id = make_file(faulty, {kRoot, "f"}, "kept");
  const std::shared_ptr<File> file = faulty.files().share(id);
  is_full = true;
  file->write(4, random_bytes(kMiB, 1), 0);
  EXPECT_EQ(refusal_of([&] { file->commit(false, 0); }), ENOSPC);
  is_full = false;
  EXPECT_EQ(refusal_of([&] { file->write(4 + kMiB, "past a gap", 0); }), ENOSPC);
  EXPECT_EQ(read_all(faulty, id), "kept");
}

TEST_F(VolumeFile, AReaderKeepsItsBytesWhileTheyAreMovedAndTheOldObjectGoes) {
  const std::string bytes = random_bytes(kMiB, 1);
  const Id id = make_file(volume, {kRoot, "f"}, bytes);
  const auto other = open_another();
  const std::shared_ptr<File> open = other->files().share(id);
  const uint64_t version = open->refresh().version;
  const auto snapshot = make_snapshot(other->pool(), contents_of(id), "f");
  const auto outdated = make_snapshot(other->pool(), contents_of(id), "f");
  const Place old = object_of(id);
  Mover mover(volume);
  mover.add({id, contents_of(id).extents.all()});
  EXPECT_EQ(mover.finish(), kMiB);
  old.remove();
  unlink(volume, {kRoot, "f"});
  std::string read(kMiB, '?');
  EXPECT_EQ(open->read(0, read), kMiB);
  EXPECT_TRUE(read == bytes && read_whole(*snapshot, kMiB) == bytes);
  EXPECT_EQ(stat(volume, id).version, version);
  write_at(volume, id, 0, "new");
  EXPECT_TRUE(fails([&] { read_whole(*outdated, kMiB); }, Code::kChanged));
}

TEST_F(VolumeFile, AMoveDoesNotUndoALaterWrite) {
  const Id id = make_file(volume, {kRoot, "f"}, std::string(10000, 'a'));
  Mover mover(volume);
  mover.add({id, contents_of(id).extents.all()});
  write_at(volume, id, 0, std::string(10000, 'b'));
  EXPECT_EQ(mover.finish(), 0);
  EXPECT_EQ(read_all(volume, id), std::string(10000, 'b'));
}

TEST_F(VolumeFile, SmallOverwritesAndAppendsKeepTheMetadataBounded) {
  Twin twin{volume.files().share(make_file(volume, {kRoot, "f"}))};
  Dice dice(1);
  uint64_t most = 0;
  for (uint64_t step = 0; step < 12000; ++step) {
    const uint64_t offset = step < 1500 ? twin.model.size() : dice.between(0, twin.model.size());
    const std::string bytes = random_bytes(step < 1500 ? 3000 : 100, step);
    twin.file->write(offset, bytes, 0);
    twin.put(offset, bytes);
    if (step >= 1500 && step % 50 != 0) continue;
    twin.file->commit(false, 0);
    most = std::max(most, stat(volume, twin.file->id()).extents);
  }
  EXPECT_LE(most, 700);
  EXPECT_TRUE(read_all(volume, twin.file->id()) == twin.model);
}

TEST_F(VolumeFile, SmallFilesShareAnObjectAndTinyOnesNeedNone) {
  std::set<Id> ids;
  for (uint64_t i = 0; i < 50; ++i)
    ids.insert(make_file(volume, {kRoot, std::to_string(i)},
                         random_bytes(i < 10 ? kTinyBytes : 20000, i)));
  EXPECT_EQ(total("SELECT count(*) FROM @objects"), 0);
  EXPECT_EQ(pack_rows(volume, ids), 40 * 20000);
  EXPECT_EQ(total("SELECT count(*) FROM @objects"), 1);
  for (uint64_t i = 0; const Id id : ids) {
    EXPECT_TRUE(read_all(volume, id) == random_bytes(i < 10 ? kTinyBytes : 20000, i));
    ++i;
  }
}

}  // namespace
}  // namespace headrace::volume
