#include "db/postgres_wire.h"

#include <libpq-fe.h>
#include <poll.h>

#include <array>
#include <charconv>
#include <optional>

#include "base/text.h"

namespace headrace::db {
namespace {

// The ids of built-in types never change.
constexpr Oid kInferred = 0;
constexpr Oid kBoolean = 16;
constexpr Oid kBytea = 17;
constexpr Oid kBigint = 20;
constexpr Oid kSmallint = 21;
constexpr Oid kInteger = 23;
constexpr Oid kText = 25;
constexpr Oid kReal = 700;
constexpr Oid kDouble = 701;
constexpr Oid kNumeric = 1700;

struct Parameter {
  Oid type = kInferred;
  std::optional<std::string> text;
};

Parameter parameter_of(const Value::Held& held) {
  if (const auto* whole = std::get_if<int64_t>(&held)) return {kBigint, std::to_string(*whole)};
  if (const auto* real = std::get_if<double>(&held)) return {kDouble, fmt::format("{}", *real)};
  if (const auto* text = std::get_if<std::string_view>(&held)) return {kText, std::string(*text)};
  if (const auto* bytes = std::get_if<Bytes>(&held)) return {kBytea, std::string(bytes->view)};
  return {};
}

// Whichever form the server's `bytea_output` asks for.
std::string unescaped(const char* text) {
  size_t size = 0;
  const std::unique_ptr<unsigned char, decltype(&PQfreemem)> bytes(
      PQunescapeBytea(reinterpret_cast<const unsigned char*>(text), &size), PQfreemem);
  if (!bytes) throw std::bad_alloc();
  return {reinterpret_cast<const char*>(bytes.get()), size};
}

template <typename Number>
bool parse(std::string_view text, Number& number) {
  const char* end = text.data() + text.size();
  const auto [stop, problem] = std::from_chars(text.data(), end, number);
  return problem == std::errc() && stop == end;
}

Row::Cell cell_of(const PGresult* result, int row, int column) {
  if (PQgetisnull(result, row, column) != 0) return {};
  const std::string_view text(PQgetvalue(result, row, column), PQgetlength(result, row, column));
  switch (PQftype(result, column)) {
    case kBoolean:
      return int64_t{text == "t" ? 1 : 0};
    case kBytea:
      return unescaped(text.data());
    case kSmallint:
    case kInteger:
    case kBigint:
    case kNumeric:  // What SUM gives. A double would round it.
      if (int64_t whole = 0; parse(text, whole)) return whole;
      [[fallthrough]];
    case kReal:
    case kDouble:
      if (double real = 0; parse(text, real)) return real;
      [[fallthrough]];
    default:
      return std::string(text);
  }
}

Outcome outcome_of(PGresult* result) {
  Outcome outcome;
  outcome.rows.reserve(PQntuples(result));
  for (int row = 0; row < PQntuples(result); ++row) {
    std::vector<Row::Cell> cells(PQnfields(result));
    for (int column = 0; Row::Cell & cell : cells) cell = cell_of(result, row, column++);
    outcome.rows.emplace_back(std::move(cells));
  }
  if (!std::string_view(PQcmdStatus(result)).starts_with("SELECT")) {
    parse(PQcmdTuples(result), outcome.changed_rows);
  }
  return outcome;
}

std::string first_line(std::string_view message) {
  return printable(message.substr(0, message.find('\n')));
}

std::string_view field_of(const PGresult* result, int field) {
  const char* value = PQresultErrorField(result, field);
  return value == nullptr ? "" : value;
}

// The last value of a keyword counts, so the URL overrides those before it.
PGconn* start_connecting(const std::string& url) {
  const auto settings = std::to_array<std::pair<const char*, const char*>>({
      {"fallback_application_name", "headrace"},
      // So that a firewall does not forget a kept connection.
      {"keepalives_idle", "30"},
      // Within `kPatience`, so that libpq goes on to a URL's next host if one is unreachable.
      {"tcp_user_timeout", "4000"},
      {"dbname", url.c_str()},
      {"client_encoding", "UTF8"},
  });
  std::array<const char*, settings.size() + 1> keywords{};
  std::array<const char*, settings.size() + 1> values{};
  for (size_t i = 0; i < settings.size(); ++i) std::tie(keywords[i], values[i]) = settings[i];
  PGconn* handle = PQconnectStartParams(keywords.data(), values.data(), /*expand_dbname=*/1);
  if (handle == nullptr) throw std::bad_alloc();
  return handle;
}

}  // namespace

void PostgresWire::Release::operator()(pg_conn* handle) const { PQfinish(handle); }
void PostgresWire::Release::operator()(pg_result* result) const { PQclear(result); }

PostgresWire::PostgresWire(const std::string& url, std::string name)
    : name_(std::move(name)), handle_(start_connecting(url)) {
  PGconn* handle = handle_.get();
  PQsetNoticeProcessor(handle, [](void*, const char*) {}, nullptr);
  for (auto state = PGRES_POLLING_WRITING; state != PGRES_POLLING_OK;) {
    if (state == PGRES_POLLING_FAILED || PQstatus(handle) == CONNECTION_BAD) {
      throw breakage("cannot connect");
    }
    if (await(state == PGRES_POLLING_READING ? POLLIN : POLLOUT)) state = PQconnectPoll(handle);
  }
  if (PQsetnonblocking(handle, 1) != 0 || PQenterPipelineMode(handle) == 0) {
    throw breakage("cannot connect");
  }
  post("SELECT pg_backend_pid()");
}

void PostgresWire::queue(std::string_view statement, Values values) {
  std::vector<Parameter> parameters;
  parameters.reserve(values.size());  // `texts` points into it.
  std::vector<Oid> types;
  std::vector<const char*> texts;
  std::vector<int> lengths;
  std::vector<int> are_binary;
  for (const Value& value : values) {
    const Parameter& parameter = parameters.emplace_back(parameter_of(value.held()));
    types.push_back(parameter.type);
    texts.push_back(parameter.text ? parameter.text->c_str() : nullptr);
    lengths.push_back(parameter.text ? static_cast<int>(parameter.text->size()) : 0);
    are_binary.push_back(parameter.type == kBytea ? 1 : 0);
  }
  last_statement_ = statement;
  has_queued_ = true;
  PGconn* handle = handle_.get();
  const char* text = last_statement_.c_str();
  const int count = static_cast<int>(values.size());
  const PreparedStatements::Name name =
      prepared_ ? prepared_->name_for(statement, {reinterpret_cast<const char*>(types.data()),
                                                  types.size() * sizeof(Oid)})
                : PreparedStatements::Name();
  const bool is_sent =
      name.text == nullptr
          ? PQsendQueryParams(handle, text, count, types.data(), texts.data(), lengths.data(),
                              are_binary.data(), /*resultFormat=*/0) != 0
          : (!name.is_new || PQsendPrepare(handle, name.text, text, count, types.data()) != 0) &&
                PQsendQueryPrepared(handle, name.text, count, texts.data(), lengths.data(),
                                    are_binary.data(), /*resultFormat=*/0) != 0;
  if (!is_sent) {
    is_sound_ = false;
    throw breakage("the connection broke");
  }
}

Outcome PostgresWire::exchange() {
  is_sound_ = false;
  has_queued_ = false;
  last_heard_ = Clock::now();
  if (PQpipelineSync(handle_.get()) == 0) throw breakage("the connection broke");
  read_posted();
  const Result result = read_batch();
  is_sound_ = true;
  const bool has_failed = PQresultStatus(result.get()) == PGRES_FATAL_ERROR;
  if (prepared_) prepared_->settle(!has_failed);
  if (has_failed) {
    // The server has lost a statement, or one no longer fits its table.
    const std::string_view state = field_of(result.get(), PG_DIAG_SQLSTATE);
    if (state == "26000" || state == "0A000") prepared_.reset();
    throw_refusal(result.get());
  }
  return outcome_of(result.get());
}

void PostgresWire::post(const char* statement) noexcept {
  PGconn* handle = handle_.get();
  // The server would skip it, with the rest of their batch, if one of those that wait failed.
  if (std::exchange(has_queued_, false)) {
    is_sound_ = is_sound_ && PQpipelineSync(handle) != 0;
    ++posted_batches_;
  }
  is_sound_ = is_sound_ &&
              PQsendQueryParams(handle, statement, 0, nullptr, nullptr, nullptr, nullptr, 0) != 0 &&
              PQpipelineSync(handle) != 0 && PQflush(handle) == 0;
  ++posted_batches_;
  if (prepared_) prepared_->settle(false);
}

void PostgresWire::tend() noexcept {
  if (const char* statement = prepared_ && is_sound_ ? prepared_->upkeep() : nullptr)
    post(statement);
}

void PostgresWire::read_posted() {
  for (; posted_batches_ > 0; --posted_batches_) {
    const Result result = read_batch();
    // A pooler greets its client with a process id that it has made up.
    if (!std::exchange(has_heard_, true) && PQntuples(result.get()) == 1 &&
        PQgetvalue(result.get(), 0, 0) == std::to_string(PQbackendPID(handle_.get()))) {
      prepared_.emplace();
    }
  }
}

bool PostgresWire::await(int events) {
  check_interrupt();
  pollfd socket{.fd = PQsocket(handle_.get()), .events = static_cast<int16_t>(events)};
  if (::poll(&socket, 1, kInterruptInterval / std::chrono::milliseconds(1)) > 0) {
    last_heard_ = Clock::now();
    return true;
  }
  if (since(last_heard_) > kPatience) {
    throw Error(Code::kIo, "{}: no answer for {} s", name_, seconds_of(kPatience));
  }
  return false;
}

void PostgresWire::transfer() {
  const int unsent = PQflush(handle_.get());
  if (unsent >= 0) await(unsent == 0 ? POLLIN : POLLIN | POLLOUT);
  // Even with no event, since TLS may hold bytes that it has taken from the socket.
  if (unsent < 0 || PQconsumeInput(handle_.get()) == 0) throw breakage("the connection broke");
}

// The first failure, or else the last result.
PostgresWire::Result PostgresWire::read_batch() {
  for (Result kept;;) {
    while (PQisBusy(handle_.get()) != 0) transfer();
    if (PQstatus(handle_.get()) == CONNECTION_BAD) throw breakage("the connection broke");
    Result result(PQgetResult(handle_.get()));
    if (!result) continue;  // Between two statements.
    if (PQresultStatus(result.get()) == PGRES_PIPELINE_SYNC) return kept;
    if (field_of(result.get(), PG_DIAG_SEVERITY_NONLOCALIZED) == "FATAL") {
      throw Error(Code::kIo, "{}: the server ended the connection: {}", name_,
                  first_line(field_of(result.get(), PG_DIAG_MESSAGE_PRIMARY)));
    }
    if (!kept || PQresultStatus(kept.get()) != PGRES_FATAL_ERROR) kept = std::move(result);
  }
}

Error PostgresWire::breakage(std::string_view action) const {
  return {Code::kIo, "{}: {}: {}", name_, action, first_line(PQerrorMessage(handle_.get()))};
}

void PostgresWire::throw_refusal(const pg_result* result) const {
  const std::string_view state = field_of(result, PG_DIAG_SQLSTATE);
  // A key, a table or its type.
  const bool is_taken = state == "23505" || state == "42P07" || state == "42710";
  const std::string_view cause =
      state.empty() ? PQresultErrorMessage(result) : field_of(result, PG_DIAG_MESSAGE_PRIMARY);
  // Wrong data, a wrong statement or a missing right; a limit; damage.
  int number = 0;
  for (const std::string_view lasting : {"22", "42", "54", "XX"}) {
    if (state.starts_with(lasting)) number = EIO;
  }
  if (state == "53100") number = ENOSPC;
  if (state == "25006") number = EROFS;
  const bool settles = last_statement_.find(" PREPARED '") != std::string::npos;
  if (settles && state == "42704") throw Error(Code::kNotFound, "{}: {}", name_, first_line(cause));
  if (state == "55000" && last_statement_.starts_with("PREPARE TRANSACTION")) {
    throw Error(Code::kIo, "{}: {}: max_prepared_transactions is 0", name_, first_line(cause))
        .with_errno(EIO);
  }
  const auto error = [&] {
    return Error(is_taken ? Code::kExists : Code::kIo, "{}: cannot run {}: {}", name_,
                 quote(last_statement_), first_line(cause))
        .with_errno(number);
  };
  // A failure to serialize, or a deadlock.
  if (state == "40001" || state == "40P01") throw Conflict(error());
  if (state == "55P03" || (settles && state == "55000")) throw Blocked(error());
  throw error();
}

}  // namespace headrace::db
