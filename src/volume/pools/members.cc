#include "volume/pools/members.h"

#include "base/text.h"
#include "store/archive.h"
#include "volume/tenure.h"

namespace headrace::volume {
namespace {

constexpr Duration kTrustedTime = std::chrono::minutes(1);

// A disk that is not mounted leaves a folder that would take writes.
class Gate {
 public:
  Gate(Description volume, MemberId id, std::string storage_class)
      : volume_(std::move(volume)), id_(id), storage_class_(std::move(storage_class)) {}

  void put(const Place& file, Pieces pieces) {
    if (!file.is_remote() || Clock::now() > trusted_until_.load()) {
      const Place folder = file.parent().parent();
      check_marks(volume_, id_, folder, read_marks(folder));
      trusted_until_ = Clock::now() + kTrustedTime;
    }
    if (storage_class_.empty()) {
      put_pieces(file, pieces);
    } else if (Archive* const archive = archive_of(file)) {
      archive->put_in_class(file.key, pieces[0], storage_class_);
    } else {
      throw Error(Code::kUnsupported, "{}: its store has no storage classes", file.key);
    }
  }

 private:
  Description volume_;
  MemberId id_;
  std::string storage_class_;
  std::atomic<Clock::time_point> trusted_until_{Clock::time_point()};
};

}  // namespace

Members::Members(Tables tables, Description volume, Opener opener)
    : tables_(std::move(tables)),
      volume_(std::move(volume)),
      opener_(std::move(opener)),
      text_(volume_.pool),
      layout_(std::make_shared<Layout>(Layout::decode(text_))),
      read_at_(Clock::now()) {}

Members::~Members() {
  std::vector<std::unique_ptr<SetMember>> members;
  members.reserve(opened_.size());
  for (auto& [id, member] : opened_) members.push_back(std::move(member));
  dismiss(std::move(members));
}

std::shared_ptr<const Layout> Members::layout() const {
  const std::lock_guard lock(mutex_);
  return layout_;
}

std::shared_ptr<const Layout> Members::layout(Duration age) const {
  const Clock::time_point oldest = Clock::now() - age;
  const std::lock_guard one_at_a_time(reading_);
  if (read_at_ >= oldest) return layout();
  const Clock::time_point start = Clock::now();
  const db::Rows rows = tables_.get([&](Scope& scope) {
    return scope.transaction().query("SELECT pool FROM volumes WHERE id = $1", {volume_.id});
  });
  if (!rows.empty() && rows[0].text(0) != text_) {
    auto fresh = std::make_shared<Layout>(Layout::decode(rows[0].text(0)));
    text_ = rows[0].text(0);
    const std::lock_guard lock(mutex_);
    layout_ = std::move(fresh);
  }
  read_at_ = start;
  return layout();
}

std::shared_ptr<const Layout> Members::layout_for(const Placement& placement) const {
  const std::shared_ptr<const Layout> known = layout();
  const bool has_newer = std::ranges::any_of(placement.holdings, [&](const auto& holding) {
    return holding && holding->member >= known->next_member;
  });
  return has_newer ? layout(Duration::zero()) : known;
}

SetMember& Members::open(const MemberSpec& spec) const {
  const std::lock_guard lock(mutex_);
  std::unique_ptr<SetMember>& member = opened_[spec.id];
  if (member) return *member;
  const PoolSpec* const pool = layout_->pool_with(spec.id);
  const auto gate =
      std::make_shared<Gate>(Description{.name = volume_.name, .tenure = volume_.tenure}, spec.id,
                             pool == nullptr ? "" : pool->storage_class);
  member = std::make_unique<SetMember>(MemberSettings{
      .name = printable(spec.place),
      .is_near = spec.zone.empty() || spec.zone == own_zone(),
      .open_folder = [opener = opener_, place = spec.place,
                      identity = volume_.identity] { return opener(place) / identity; },
      .put = std::bind_front(&Gate::put, gate)});
  return *member;
}

std::shared_ptr<SetObject> Members::set_of(const Object& object, const Placement& placement) const {
  const std::shared_ptr<const Layout> known = layout_for(placement);
  auto set = std::make_shared<SetObject>(
      SetObject{fmt::format("object {}", object.id), {placement.scheme, object.size}, object.sums});
  for (unsigned shard = 0; const std::optional<Holding>& holding : placement.holdings) {
    const MemberSpec* const spec = holding ? known->find(holding->member) : nullptr;
    const bool is_there = spec != nullptr && spec->state != MemberState::kLost;
    set->shards.push_back(
        {is_there ? &open(*spec) : nullptr, placement.name_of(object, shard++).text()});
  }
  return set;
}

void Members::replace(const Layout& before, const Layout& after) const {
  const std::string expected = before.encode();
  const std::string text = after.encode();
  tables_.transact({}, [&](Scope& scope) {
    const db::Rows rows = scope.transaction().query(
        "UPDATE volumes SET pool = pool WHERE id = $1 RETURNING pool", {volume_.id});
    if (rows.empty() || Layout::decode(rows[0].text(0)).encode() != expected) {
      throw Error(Code::kChanged, "the pools of {} were changed meanwhile", quote(volume_.name))
          .with_hint("try again");
    }
    scope.transaction().post("UPDATE volumes SET pool = $2 WHERE id = $1",
                             {volume_.id, db::Bytes{text}});
  });
  layout(Duration::zero());
}

}  // namespace headrace::volume
