// What the store of a volume promises beyond the conformance suite.
#include "volume/store.h"

#include "base/checksum.h"
#include "base/workers.h"
#include "store/glob.h"
#include "store/links.h"
#include "volume/attributes.h"
#include "volume/fixture.h"
#include "volume/store_listing.h"

namespace headrace::volume {
namespace {

class VolumeStoreTest : public VolumeTest {
 protected:
  // As another process would have it.
  Place open_root() const { return make_opener_with(url)("headrace://" + description.name); }

  void link_to(const std::string& target, const Name& name) {
    make(volume, name, {.mode = S_IFLNK | 0777, .target = target});
  }

  Inode inode_at(const std::string& name) {
    return lookup(volume, {kRoot, name}).value_or(Inode());
  }

  static ObjectInfo info_of(const Place& place) { return place.stat().value_or(ObjectInfo()); }

  int64_t total(const std::string& query) const {
    int64_t sum = 0;
    volume.tables().read([&](Scope& scope) {
      sum = 0;
      for (const Range& range : volume.tables().ranges())
        sum += scope.range(range.number).query(query).at(0).integer(0);
    });
    return sum;
  }

  int64_t live_objects() const { return total("SELECT count(*) FROM @objects WHERE live > 0"); }
  Usage used() const { return volume.tables().get(read_quotas).at(kRoot).used; }

  void execute(const std::string& statement) const {
    volume.tables().transact({}, [&](Scope& scope) {
      for (const Range& range : volume.tables().ranges()) scope.range(range.number).post(statement);
    });
  }

  Place root = open_root();
  VolumeStore& store = dynamic_cast<VolumeStore&>(*root.store);
};

TEST_F(VolumeStoreTest, NothingIsOpenedOrMadeBeforeItIsNeeded) {
  const Place absent = scratch / "none/catalog.db";
  const Place file = make_opener_with(absent.key)("HEADRACE://v//a/./c/../b/");
  EXPECT_EQ(file.key, "headrace://v/a/b");
  EXPECT_EQ(file.store->server(), store.server());
  EXPECT_EQ(file.store->open_version({file.key, 5, "2-1"})->info().size, 5);
  EXPECT_TRUE(fails([&] { file.stat(); }, Code::kNotFound, "there is no volume 'v'"));
  EXPECT_FALSE(absent.parent().stat());
}

TEST_F(VolumeStoreTest, NoKeyLeavesTheVolume) {
  EXPECT_TRUE(fails([&] { opener(root.key + "/a/../../other"); }, Code::kUsage, "out of"));
  EXPECT_TRUE(fails([&] { (root / "../other").write("x"); }, Code::kUsage, "outside"));
  EXPECT_TRUE(fails([&] { (root / "/etc").stat(); }, Code::kUsage, "outside"));
  EXPECT_TRUE(fails([&] { root.with_suffix("x/a").stat(); }, Code::kUsage, "outside"));
  EXPECT_TRUE(fails([&] { catalog.create({.name = "inner", .pool = root.key}, opener); },
                    Code::kUsage, "pool"));
}

TEST_F(VolumeStoreTest, AVersionOpensOnlyUnderItsOwnPath) {
  (root / "secret").write("secret");
  (root / "public").write("public");
  ObjectInfo claimed = info_of(root / "secret");
  EXPECT_EQ(claimed.version, version_of(inode_at("secret")));
  EXPECT_EQ(read_range(*store.open_version(claimed), {0, 6}), "secret");
  for (const char* name : {"public", "absent"}) {
    claimed.key = (root / name).key;
    EXPECT_TRUE(fails([&] { read_range(*store.open_version(claimed), {0, 6}); }, Code::kChanged));
  }
}

TEST_F(VolumeStoreTest, AReaderOutlivesItsStoreAndItsFile) {
  const std::string bytes = random_bytes(kMiB, 1);
  (root / "x").write(bytes);
  const auto reader = (open_root() / "x").open();
  const Id old = inode_at("x").id;
  change(volume, old, {.permissions = 0600});
  (root / "x").write("new");
  EXPECT_TRUE(read_whole(*reader, kMiB) == bytes);
  EXPECT_GT(stat(volume, old).removed_ms, 0);
  EXPECT_EQ(inode_at("x").mode, S_IFREG | 0600);
  EXPECT_EQ(used(), (Usage{3, 2}));
}

TEST_F(VolumeStoreTest, RelativeLinksAreFollowedAndOthersLeadNowhere) {
  (root / "data/v2/file").write("two");
  const Id data = inode_at("data").id;
  link_to("../data/./v2", {data, "current"});
  link_to("data/current/file", {kRoot, "short"});
  link_to("/data/v2/file", {kRoot, "absolute"});
  link_to("../data/v2/file", {kRoot, "outside"});
  link_to("loop", {kRoot, "loop"});
  EXPECT_EQ((root / "short").read(10), "two");
  EXPECT_EQ(info_of(root / "short").version, info_of(root / "data/v2/file").version);
  EXPECT_EQ(store.without_links(root.key + "/data/current/new/x"), root.key + "/data/v2/new/x");
  EXPECT_EQ(store.without_links(root.key + "/outside"), root.key + "/outside");
  for (const char* name : {"absolute", "outside"})
    EXPECT_TRUE(fails([&] { (root / name).open(); }, Code::kNotFound, "leads nowhere"));
  EXPECT_EQ(refusal_of([&] { (root / "loop").open(); }), ELOOP);
  EXPECT_TRUE(is_link(info_of(root / "loop")));

  std::string walked;
  store.walk(root.key + "/data", [&](const ObjectInfo& entry) {
    walked += entry.key.substr(root.key.size()) + (is_link(entry) ? "@ " : " ");
  });
  EXPECT_EQ(walked, "/data/current@ /data/v2 /data/v2/file ");
  EXPECT_EQ(find_files(root / "data").size(), 2);

  const auto checked = store.for_node();
  EXPECT_TRUE(fails([&] { checked->open(root.key + "/short"); }, Code::kNotFound));
  EXPECT_EQ(refusal_of([&] { checked->put(root.key + "/data/current/x", "x"); }), ENOTDIR);
  (root / "data/current/x").write("x");
  (root / "short").write("own");
  (root / "data/current").remove();
  EXPECT_EQ((root / "data/v2/file").read(10), "two");
  EXPECT_EQ((root / "data/v2/x").read(10), "x");
}

TEST_F(VolumeStoreTest, AWalkGoesOnFromAnyEntry) {
  std::vector<std::string> wanted;
  for (const char* folder : {"/a", "/a/in", "/a-", "/b"}) {
    wanted.push_back(root.key + folder);
    std::vector<std::string> files(kPageEntries / 3);
    for (size_t i = 0; i < files.size(); ++i) files[i] = fmt::format("{}/{:03}", wanted.back(), i);
    parallel_for(files.size(), 16, [&](size_t i) { store.put(files[i], ""); });
    wanted.insert(wanted.end(), files.begin(), files.end());
  }
  std::vector<std::string> walked;
  store.walk(root.key, [&](const ObjectInfo& entry) { walked.push_back(entry.key); });
  EXPECT_EQ(walked, wanted);
  for (size_t i = 0; i + 1 < wanted.size(); i += i % 342 == 0 ? 341 : 1) {
    const std::string after = wanted[i].substr(root.key.size() + 1);
    EXPECT_EQ(store.page(root.key, after, true).entries.at(0).key, wanted[i + 1]);
  }
  EXPECT_EQ(store.page(root.key, "aa/gone", true).entries.at(0).key, root.key + "/b");
}

TEST_F(VolumeStoreTest, ProcessesThatRaceShareTheFoldersThatTheyMake) {
  std::vector<Place> roots(4);
  for (Place& one : roots) one = open_root();
  std::atomic<int> winners = 0;
  parallel_for(40, 8, [&](size_t i) {
    const Place folder = roots[i % 4] / fmt::format("{}/deep/er", i / 8);
    (folder / std::to_string(i)).write("x");
    if (!fails([&] { (folder / "one").write("x", IfExists::kFail); }, Code::kExists)) ++winners;
  });
  EXPECT_EQ(winners, 5);
  EXPECT_EQ(used(), (Usage{45, 1 + 15 + 45}));
}

TEST_F(VolumeStoreTest, AFileAndAFolderDoNotTakeEachOthersPlace) {
  (root / "folder/file").write("x");
  EXPECT_TRUE(fails([&] { (root / "folder").write("x"); }, Code::kIo, root.key + "/folder: "));
  EXPECT_EQ(refusal_of([&] { (root / "folder/file/below").write("x"); }), ENOTDIR);
  EXPECT_EQ(refusal_of([&] { store.make_folder(root.key + "/folder/file"); }), EEXIST);
  EXPECT_EQ(refusal_of([&] { (root / "folder").remove(); }), ENOTEMPTY);
  EXPECT_EQ(refusal_of([&] { root.remove(); }), EBUSY);
  EXPECT_EQ(refusal_of([&] { (root / "new" / std::string(256, 'x')).write(""); }), ENAMETOOLONG);
  EXPECT_EQ(refusal_of([&] { store.move(root.key + "/folder", root.key + "/folder/a/b"); }),
            EINVAL);
  EXPECT_TRUE(store.move(root.key + "/folder", root.key + "/new/name"));
  EXPECT_EQ((root / "new/name/file").read(1), "x");
  EXPECT_EQ(used(), (Usage{1, 4}));
}

TEST_F(VolumeStoreTest, AQuotaRefusesEarlyAndCountsWhatIsReplaced) {
  execute(fmt::format("UPDATE @quotas SET most_bytes = {}", 20 * kMiB));
  const std::string bytes(17 * kMiB, 'x');
  (root / "x").write(bytes);
  (root / "x").write(bytes);
  const auto writer = (root / "y").create();
  EXPECT_EQ(refusal_of([&] { writer->append(bytes); }), EDQUOT);
  EXPECT_EQ(refusal_of([&] { writer->commit(); }), EDQUOT);
  EXPECT_EQ(refusal_of([&] { (root / "y").create()->expect_size(kGiB); }), EDQUOT);
  EXPECT_EQ(refusal_of([&] { (root / "z/z").write(bytes.substr(0, 4 * kMiB)); }), EDQUOT);
  EXPECT_EQ(refusal_of([&] { store.clone(info_of(root / "x"), root.key + "/y"); }), EDQUOT);
  EXPECT_EQ(store.list(root.key).size(), 1);
  EXPECT_EQ(total("SELECT count(*) FROM @objects WHERE dropped_ms > 0"), 1);
}

TEST_F(VolumeStoreTest, ACloneSharesObjects) {
  const std::string bytes = random_bytes(kMiB, 2);
  (root / "x").write(bytes);
  const ObjectInfo first = info_of(root / "x");
  EXPECT_TRUE(store.clone(first, root.key + "/a/y"));
  EXPECT_EQ(live_objects(), 1);
  write_at(volume, inode_at("x").id, 0, "changed");
  EXPECT_TRUE((root / "a/y").read(kMiB) == bytes);
  EXPECT_TRUE(fails([&] { store.clone(first, root.key + "/z"); }, Code::kChanged));
}

TEST_F(VolumeStoreTest, ChecksumsAreJoinedFromTheCatalog) {
  for (const uint64_t size : {0UL, 9UL, (100 * kKiB) + 1, (16 * kMiB) + 5, (17 * kMiB) + 5}) {
    const std::string bytes = random_bytes(size, size);
    (root / "x").write(bytes);
    EXPECT_EQ(store.checksums(info_of(root / "x")).crc32c, crc32c(bytes)) << size;
  }
  const ObjectInfo old = info_of(root / "x");
  write_at(volume, inode_at("x").id, 18 * kMiB, "after a hole");
  change(volume, inode_at("x").id, {.size = 19 * kMiB});
  EXPECT_EQ(store.checksums(info_of(root / "x")).crc32c, crc32c((root / "x").read(kGiB)));
  EXPECT_FALSE(store.checksums(old).crc32c);
  write_at(volume, inode_at("x").id, 7, "within a piece");
  EXPECT_FALSE(store.checksums(info_of(root / "x")).crc32c);
}

TEST_F(VolumeStoreTest, AnUploadIsFilledByAnyoneAndFinishedOnce) {
  const Place there = open_root();
  auto& other = dynamic_cast<VolumeStore&>(*there.store);
  const std::string key = root.key + "/a/x";
  const std::string bytes = random_bytes(300 * kKiB, 3);
  const std::string id = store.begin_upload(key);
  other.write_part(key, id, 200 * kKiB, bytes.substr(200 * kKiB));
  const auto finish = [&] { return other.finish_upload(key, id, bytes.size(), IfExists::kFail); };
  EXPECT_TRUE(fails(finish, Code::kState));
  for (int i = 0; i < 2; ++i) store.write_part(key, id, 0, bytes.substr(0, 200 * kKiB));
  EXPECT_EQ(used(), (Usage{0, 1}));
  const std::string guess = id.substr(0, id.size() - 32) + random_id();
  EXPECT_TRUE(fails([&] { store.finish_upload(key, guess, bytes.size(), IfExists::kFail); },
                    Code::kNotFound));
  const std::string version = finish();
  EXPECT_EQ(finish(), version);
  EXPECT_EQ(info_of(root / "a/x").version, version);
  EXPECT_TRUE(fails([&] { store.write_part(key, id, 0, bytes); }, Code::kNotFound));
  const std::string wrong = id.substr(0, id.find('-') + 1) + std::string(32, '0');
  EXPECT_TRUE(fails([&] { store.finish_upload(key, wrong, bytes.size(), IfExists::kReplace); },
                    Code::kNotFound));
  store.abort_upload(key, id);
  EXPECT_TRUE((root / "a/x").read(kMiB) == bytes);
  EXPECT_EQ(used(), (Usage{300 * kKiB, 3}));

  const std::string dropped = store.begin_upload(key);
  store.write_part(key, dropped, 0, bytes);
  store.abort_upload(key, dropped);
  EXPECT_EQ(live_objects(), 2);
}

TEST_F(VolumeStoreTest, AClaimKeepsOthersOutUntilItIsDropped) {
  const std::string folder = root.key + "/out";
  auto claim = store.claim(folder);
  EXPECT_TRUE(fails([&] { store.claim(folder); }, Code::kExists, "another process"));
  const Place there = open_root();
  EXPECT_TRUE(fails([&] { there.store->claim(folder); }, Code::kExists, "another process"));
  claim.reset();
  EXPECT_TRUE(there.store->claim(folder));
}

TEST_F(VolumeStoreTest, AClaimThatHasLapsedGoesToAnotherAndStopsItsHolder) {
  const auto claim = store.claim(root.key + "/out");
  (root / "out/first").write("x");
  std::shared_ptr<void> taken;
  // A heartbeat in between renews the lease.
  for (int attempt = 0; attempt < 10 && !taken; ++attempt) {
    execute("UPDATE @sessions SET lease_ms = -1");
    refusal_of([&] { taken = open_root().store->claim(root.key + "/out"); });
  }
  EXPECT_TRUE(fails([&] { (root / "out/second").write("x"); }, Code::kIo, "lapsed"));
  (root / "elsewhere").write("x");
}

TEST_F(VolumeStoreTest, AVolumeThatIsMadeAgainIsFoundAgain) {
  (root / "old").write("x");
  catalog.drop(description);
  EXPECT_TRUE(fails([&] { root.stat(); }, Code::kNotFound, "removed"));
  catalog.create({.name = description.name, .pool = description.pool}, opener);
  EXPECT_TRUE(store.list(root.key).empty());
}

}  // namespace
}  // namespace headrace::volume
