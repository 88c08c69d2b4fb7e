#include "server/grpc/connection_limit.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/grpc/burst.h"
#include "server/log.h"

namespace spectrad {
namespace {

// With gRPC 1.83, resident memory grows by 19 KB for each connection that has made a small call,
// and by 99 KB with TLS.
constexpr std::int64_t kPlainConnectionBytes = std::int64_t{32} << 10;
constexpr std::int64_t kTlsConnectionBytes = std::int64_t{128} << 10;
// Connections may hold this much before the ledger counts them. So a few clients that are merely
// connected leave room for the largest request that an idle server would take.
constexpr std::int64_t kBytesBesideBudget = std::int64_t{32} << 20;

constexpr int kMostUnadmitted = 8;
// For connections that have been closed, until gRPC lets go of their sockets.
constexpr int kClosingDescriptors = 8;

constexpr std::string_view kOutOfMemory =
    "connections have filled their share of memory; raise --memory_budget_bytes";

// Runs once the limit is unlocked, since a connection that ends calls Remove().
void CloseLater(std::shared_ptr<Connection> connection) {
  Burst::AddCallback([connection = std::move(connection)] { connection->Close(); });
}

}  // namespace

ConnectionLimit::ConnectionLimit(Ledger& ledger, const Options& options)
    : ledger_(ledger),
      max_admitted_(options.descriptors - kMostUnadmitted - kClosingDescriptors),
      base_bytes_(options.tls ? kTlsConnectionBytes : kPlainConnectionBytes) {}

void ConnectionLimit::Add(const std::shared_ptr<Connection>& connection) {
  const Lock lock(mutex_);
  if (TryAdmit(connection)) return;
  unadmitted_.push_back(connection);
  if (unadmitted_.size() <= kMostUnadmitted) return;
  CloseLater(std::move(unadmitted_.front()));
  unadmitted_.pop_front();
}

void ConnectionLimit::Remove(const std::shared_ptr<Connection>& connection) {
  const Lock lock(mutex_);
  std::erase(unadmitted_, connection);
  if (const auto removed = admitted_.extract(connection)) AddBytes(-removed.mapped());
}

bool ConnectionLimit::Admit(const std::shared_ptr<Connection>& connection) {
  const Lock lock(mutex_);
  const auto found = std::ranges::find(unadmitted_, connection);
  if (found == unadmitted_.end()) return admitted_.contains(connection);
  if (!TryAdmit(connection)) return false;
  unadmitted_.erase(found);
  return true;
}

void ConnectionLimit::Sweep() {
  const Lock lock(mutex_);
  std::int64_t growth = 0;
  for (auto& [connection, bytes] : admitted_) {
    const std::int64_t estimate = base_bytes_ + connection->usage().read_buffer_bytes;
    growth += estimate - std::exchange(bytes, estimate);
  }
  AddBytes(growth);
  const std::int64_t excess = counts_.ledger_bytes - ledger_.MaxConnectionBytes();
  if (excess > 0) CloseIdle(admitted_.size(), excess, UploadEstimate::kQuietTime, kOutOfMemory);
}

ConnectionLimit::Counts ConnectionLimit::counts() {
  const Lock lock(mutex_);
  return counts_;
}

bool ConnectionLimit::TryAdmit(const std::shared_ptr<Connection>& connection) {
  const std::int64_t room =
      std::min(ledger_.MaxConnectionBytes(), counts_.ledger_bytes + ledger_.available());
  const bool has_memory =
      counts_.bytes + base_bytes_ <= kBytesBesideBudget + std::max<std::int64_t>(room, 0);
  if (!has_memory || admitted_.size() >= max_admitted_) {
    const std::string why = has_memory
                                ? absl::StrCat("the limit on open files allows ", max_admitted_,
                                               " connections; raise the hard limit (ulimit -Hn)")
                                : std::string(kOutOfMemory);
    // Finding them takes a pass over all connections, so a large server closes several at once.
    if (!CloseIdle(1 + admitted_.size() / 256, counts_.bytes, /*least_idle=*/{}, why)) {
      Warn("refusing new connections' calls, since no connection is idle", why);
      return false;
    }
  }
  admitted_.emplace(connection, base_bytes_);
  AddBytes(base_bytes_);
  connection->has_room() = true;
  return true;
}

bool ConnectionLimit::CloseIdle(std::int64_t count, std::int64_t bytes, Clock::duration least_idle,
                                std::string_view why) {
  const Clock::time_point now = Clock::now();
  // Whether it goes last, since when it is idle, and the connection.
  std::vector<std::tuple<bool, Clock::time_point, std::shared_ptr<Connection>>> idle;
  for (const auto& [connection, counted] : admitted_) {
    const Connection::Usage usage = connection->usage();
    const Clock::duration time = std::max(now - usage.last_used, Clock::duration::zero());
    if (usage.busy || time < least_idle) continue;
    idle.emplace_back(usage.uploads.streams > 0 || time < UploadEstimate::kQuietTime,
                      usage.last_used, connection);
  }
  if (idle.empty()) return false;
  count = std::min<std::int64_t>(count, idle.size());
  std::ranges::partial_sort(idle, idle.begin() + count);
  std::int64_t freed = 0;
  for (int i = 0; i < count && freed < bytes; ++i) {
    std::shared_ptr<Connection>& connection = std::get<2>(idle[i]);
    freed += admitted_.extract(connection).mapped();
    ++counts_.closed;
    CloseLater(std::move(connection));
  }
  AddBytes(-freed);
  Warn("closing the connections that have been idle longest", why);
  return true;
}

void ConnectionLimit::Warn(std::string_view what, std::string_view why) {
  if (Clock::now() < next_warning_) return;
  next_warning_ = Clock::now() + std::chrono::minutes(1);
  Log(absl::StrCat("warning: ", what, ": ", why));
}

void ConnectionLimit::AddBytes(std::int64_t bytes) {
  counts_.bytes += bytes;
  const std::int64_t ledger_bytes = std::max<std::int64_t>(0, counts_.bytes - kBytesBesideBudget);
  if (std::exchange(counts_.ledger_bytes, ledger_bytes) != ledger_bytes) {
    ledger_.SetConnectionBytes(ledger_bytes);
  }
}

}  // namespace spectrad
