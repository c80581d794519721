#include "frontend/s3/destination.h"

#include "volume/attributes.h"
#include "volume/contents.h"

namespace headrace::s3_gateway {
namespace {

using namespace volume;

// Less costs little to send in vain.
constexpr uint64_t kLeastCheckedBytes = kMiB;

void check_owner(const Call& call, const Multipart& upload) {
  const bool is_anothers = call.ask([&](Scope& scope) {
    return is_open(scope, upload) && !call.caller.user.owns(named_inode(scope, upload.inode));
  });
  if (is_anothers) throw access_denied("Another user has begun this upload.");
}

}  // namespace

Multipart upload_of(const Call& call) {
  allow_key(call.caller, call.target.bucket, call.target.key, Right::kWrite);
  if (auto upload = Multipart::parse(call.target.key, call.target.text("uploadId"))) {
    if (!call.caller.user.is_root()) check_owner(call, *upload);
    return std::move(*upload);
  }
  call.ask([](Scope& scope) { return named_inode(scope, kRoot); });
  throw no_such_upload();
}

std::vector<Record> records_of(Scope& scope, std::span<const Part> parts) {
  std::vector<Id> ids;
  for (const Part& part : parts) ids.push_back(part.inode.id);
  std::map<Id, std::string> stored = read_attributes(scope, ids, kRecordAttribute);
  std::vector<Record> records;
  records.reserve(ids.size());
  for (const Id id : ids) records.push_back(Record::decode(stored[id]));
  return records;
}

Destination::Destination(SharedCall call) : call_(std::move(call)), key_(Key::for_writing(*call_)) {
  const Target& target = call_->target;
  if (target.has("uploadId") || target.has("partNumber")) {
    const uint64_t number = target.number("partNumber").value_or(0);
    if (number < 1 || number > kMostParts || !target.has("uploadId"))
      throw invalid_argument("A part needs an uploadId, and a partNumber from 1 to 10,000.");
    number_ = static_cast<uint32_t>(number);
    upload_ = upload_of(*call_);
  }
  call_->use([this](const Open& volume) {
    volume_ = volume;
    const Id near = !upload_ ? admit_early(*volume, key_.path, 0, call_->caller.user)
                             : volume->tables().get([&](Scope& scope) {
                                 if (!is_open(scope, *upload_)) throw no_such_upload();
                                 const Record record =
                                     Record::read(scope, named_inode(scope, upload_->inode));
                                 if (record.checksum) algorithm_ = record.checksum->algorithm;
                                 return upload_->inode;
                               });
    staging_ = std::make_unique<Staging>(*volume, near);
  });
}

Destination::~Destination() { staging_->abandon(); }

// The bucket may have been removed meanwhile, and another made.
void Destination::in_same_volume(const std::function<void()>& work) const {
  call_->use([&](const Open& volume) {
    if (volume != volume_) throw gateway::NoSuchVolume(volume->name());
    work();
  });
}

void Destination::expect(uint64_t bytes) {
  if (bytes >= kLeastCheckedBytes) admit_early(*volume_, key_.path, bytes, call_->caller.user);
}

void Destination::append(std::string_view bytes) {
  if (key_.is_directory)
    throw invalid_argument("A key that ends in '/' is a directory, and holds no bytes.");
  staging_->append(bytes);
}

void Destination::pause() { staging_->pause(); }

Inode Destination::commit_part(Needs needs, Record& record, const Fill& fill) {
  const Multipart upload = upload_.value_or(Multipart());
  const Id id = new_id(*volume_, upload.inode, S_IFREG);
  needs.taken.push_back(upload.inode);
  Inode part;
  volume_->session().run(std::move(needs), [&](Edit& edit) {
    if (!take_if_open(edit, upload)) throw no_such_upload();
    add_part(edit, upload, number_, id);
    part = fill(edit, id);
    record.write(edit, part);
  });
  return part;
}

Inode Destination::commit(Record& record) {
  Inode made;
  in_same_volume([&] {
    const Needs needs = staging_->finish();
    staging_->commit([&] {
      made = upload_ ? commit_part(needs, record, std::bind_front(&Staging::add_to, staging_.get()))
                     : put_object(*call_, *volume_, key_, needs, record,
                                  std::bind_front(&Staging::place, staging_.get()));
    });
  });
  return made;
}

Inode Destination::commit_clone(Record& record, const Inode& file, Interval range) {
  const Fill fill = [&](Edit& edit, Id id) -> Inode& {
    if (edit.take(file.id).version != file.version) throw Refusal(EAGAIN, file.name);
    clone(edit, file.id, range, id, 0);
    return edit.change(id);
  };
  const MakeFile make_file = [&](Edit& edit, Id id, const Name& name,
                                 const Making& making) -> Inode& {
    return fill(edit, make(edit, id, name, making).id);
  };
  Inode made;
  in_same_volume([&] {
    const Needs needs{.taken = {file.id}};
    made = upload_ ? commit_part(needs, record, fill)
                   : put_object(*call_, *volume_, key_, needs, record, make_file);
  });
  return made;
}

}  // namespace headrace::s3_gateway
