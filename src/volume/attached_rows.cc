#include "volume/attached_rows.h"

#include "base/text.h"

namespace headrace::volume {
namespace {

constexpr std::string_view kSelect =
    "SELECT depth, directory, name, inode, kind, version, source, pass FROM @attached "
    "WHERE attachment = $1 AND ";

AttachedRow row_of(const db::Row& row) {
  const auto cell = [&](size_t column) -> uint64_t { return row.integer(column); };
  return {cell(0),       {cell(1), row.text(2)},
          cell(3),       static_cast<AttachedRow::Kind>(cell(4)),
          cell(5),       row.text(6),
          row.integer(7)};
}

}  // namespace

AttachPass::AttachPass(Edit& edit, Id root, const std::string& place, const std::string& shown)
    : root_(root), shown_(shown) {
  edit.take(root);
  const db::Rows before = edit.reading().at(root).query(
      "SELECT place, pass FROM @attachments WHERE inode = $1", {root});
  if (!before.empty() && before[0].text(0) != place)
    throw Refusal(EEXIST, fmt::format("{} is attached at {}", before[0].text(0), shown));
  number_ = before.empty() ? 1 : before[0].integer(1) + 1;
  edit.writing().at(root).post(
      "INSERT INTO @attachments VALUES ($1, $2, 0, $3) "
      "ON CONFLICT (inode) DO UPDATE SET pass = excluded.pass",
      {root, db::Bytes{place}, number_});
}

void AttachPass::check_latest(Edit& edit) const {
  if (edit.share(root_).removed_ms != 0) throw Refusal(ENOENT, shown_);
  const db::Rows rows =
      edit.reading().at(root_).query("SELECT pass FROM @attachments WHERE inode = $1", {root_});
  if (rows.empty() || rows[0].integer(0) != number_)
    throw Refusal(EBUSY, fmt::format("{}: a later attach has taken over", shown_));
}

std::map<std::string, AttachedRow> AttachPass::read(
    Scope& scope, size_t depth, Id directory, const std::vector<std::string_view>& names) const {
  const std::string head = std::string(kSelect) + "depth = $2 AND directory = $3 AND name";
  std::vector<db::Value> keys;
  keys.reserve(names.size());
  for (const std::string_view name : names) keys.emplace_back(db::Bytes{name});
  std::map<std::string, AttachedRow> rows;
  for (const db::Row& row : scope.at(root_).query_in(head, {root_, depth, directory}, keys))
    rows.emplace(row.text(2), row_of(row));
  return rows;
}

std::vector<AttachedRow> AttachPass::read_before(Scope& scope, const AttachedRow& last,
                                                 size_t most) const {
  const std::string query = std::string(kSelect) +
                            "(depth, directory, name) < ($2, $3, $4) "
                            "ORDER BY depth DESC, directory DESC, name DESC LIMIT $5";
  std::vector<AttachedRow> rows;
  for (const db::Row& row : scope.at(root_).query(
           query, {root_, last.depth, last.name.directory, db::Bytes{last.name.text}, most})) {
    rows.push_back(row_of(row));
  }
  return rows;
}

void AttachPass::write(Edit& edit, const std::vector<AttachedRow>& rows) const {
  std::vector<db::Value> values;
  for (const AttachedRow& row : rows) {
    values.insert(values.end(),
                  {root_, row.depth, row.name.directory, db::Bytes{row.name.text}, row.inode,
                   static_cast<int64_t>(row.kind), row.version, db::Bytes{row.source}, number_});
  }
  edit.writing().at(root_).post_rows(
      "INSERT INTO @attached VALUES", 9, values,
      " ON CONFLICT (attachment, depth, directory, name) DO UPDATE SET inode = excluded.inode, "
      "kind = excluded.kind, version = excluded.version, source = excluded.source, "
      "pass = excluded.pass");
}

void AttachPass::erase(Edit& edit, const AttachedRow& row) const {
  edit.writing().at(root_).post(
      "DELETE FROM @attached WHERE attachment = $1 AND depth = $2 AND directory = $3 AND name = $4",
      {root_, row.depth, row.name.directory, db::Bytes{row.name.text}});
}

bool drop_attached_rows(Edit& edit, Id root) {
  constexpr uint64_t kRowsAtOnce = 4096;
  return edit.writing().at(root).execute(
             "DELETE FROM @attached WHERE attachment = $1 AND (depth, directory, name) IN "
             "(SELECT depth, directory, name FROM @attached WHERE attachment = $1 LIMIT $2)",
             {root, kRowsAtOnce}) == kRowsAtOnce;
}

bool is_untouched(Edit& edit, const AttachedRow& row) {
  const std::optional<Entry> entry = edit.take_entry(row.name);
  if (!entry || entry->inode != row.inode) return false;
  if (row.kind != AttachedRow::Kind::kFile) return true;
  const Inode& file = edit.take(row.inode);
  return file.version == row.version && file.links == 1;
}

}  // namespace headrace::volume
