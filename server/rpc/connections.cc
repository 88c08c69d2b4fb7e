#include "server/rpc/connections.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "kernels/threads/burst.h"

namespace spectrad {
namespace {

// Without a token a caller can only ask for health, which takes a few bytes.
constexpr std::int64_t kStrangerBytes = std::int64_t{256} << 10;

absl::Status Full() {
  return absl::UnavailableError("the server is full: too many bytes are arriving; try again");
}

}  // namespace

class Connections::Listing final : public Meter {
 public:
  Listing(Connections& owner, std::string peer, std::shared_ptr<Connection> connection)
      : owner_(owner), peer_(std::move(peer)), connection_(std::move(connection)) {}

  ~Listing() override {
    owner_.limit_.Remove(connection_);
    const std::lock_guard lock(owner_.mutex_);
    const auto listed = owner_.by_peer_.find(peer_);
    if (listed != owner_.by_peer_.end() && listed->second == connection_) {
      owner_.by_peer_.erase(listed);
    }
  }

  void Received(std::int64_t bytes) override {
    const Clock::time_point now = Clock::now();
    // Judged before this read counts, since it may well complete what was arriving.
    const Connection::Standing standing = connection_->standing();
    if (!standing.trusted && standing.arriving > kStrangerBytes) {
      connection_->Shed(Connection::Victim::kUpload,
                        absl::ResourceExhaustedError("the request is too long for this method"));
    }
    if (owner_.arriving_bytes_ > owner_.max_arriving_bytes_) owner_.ShedUploads(now);
    connection_->Received(bytes, now);
  }

  void Sent(std::int64_t bytes) override { connection_->Sent(bytes); }

 private:
  Connections& owner_;
  const std::string peer_;
  const std::shared_ptr<Connection> connection_;
};

std::shared_ptr<Meter> Connections::Open(const std::string& peer, std::function<void()> close) {
  auto connection = std::make_shared<Connection>(arriving_bytes_, std::move(close), Clock::now());
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Connection> twin = std::exchange(by_peer_[peer], connection);
  lock.unlock();
  // A call knows only its peer's address, so an earlier connection from there would go unwatched.
  if (twin != nullptr) twin->Close();
  limit_.Add(connection);
  return std::make_shared<Listing>(*this, peer, std::move(connection));
}

std::shared_ptr<Connection> Connections::Find(const std::string& peer) {
  const std::shared_lock lock(mutex_);
  const auto listed = by_peer_.find(peer);
  return listed != by_peer_.end()
             ? listed->second
             : std::make_shared<Connection>(arriving_bytes_, nullptr, Clock::now());
}

void Connections::Sweep(Clock::time_point now) {
  for (const std::shared_ptr<Connection>& connection : All()) connection->Sweep(now);
  limit_.Sweep();
}

void Connections::TellCalls(void (OpenCall::*news)()) {
  for (const std::shared_ptr<Connection>& connection : All()) connection->TellCalls(news);
}

int Connections::count() {
  const std::shared_lock lock(mutex_);
  return by_peer_.size();
}

std::vector<std::shared_ptr<Connection>> Connections::All() {
  std::vector<std::shared_ptr<Connection>> all;
  const std::shared_lock lock(mutex_);
  all.reserve(by_peer_.size());
  for (const auto& [peer, connection] : by_peer_) all.push_back(connection);
  return all;
}

void Connections::ShedUploads(Clock::time_point now) {
  const Burst burst;
  const std::lock_guard lock(shedding_);
  if (arriving_bytes_ <= max_arriving_bytes_) return;
  using Victim = Connection::Victim;
  struct Candidate {
    // The least deserving first.
    std::pair<int, std::int64_t> rank;
    Victim victim;
    Connection* connection;
  };
  const std::vector<std::shared_ptr<Connection>> all = All();
  std::vector<Candidate> candidates;
  for (const std::shared_ptr<Connection>& connection : all) {
    const Connection::Standing standing = connection->standing();
    const std::int64_t held = standing.arriving + standing.parked + standing.arriving_windows;
    if (standing.parked > 0) candidates.push_back({{2, -held}, Victim::kParked, connection.get()});
    // After the parked messages, whose streams lose only one request.
    if (standing.arriving_windows > 0) {
      candidates.push_back({{2, 1 - held}, Victim::kWindow, connection.get()});
    }
    if (standing.arriving == 0) continue;
    const bool paused = now - standing.last_heard > Connection::kPause;
    const int tier = !standing.trusted ? 0 : paused ? 1 : 3;
    const std::int64_t age = (now - standing.arriving_since).count();
    // Only one connection at a time may hold more than its estimate: the last that is left.
    const bool alone = standing.arriving > arriving_bytes_ - kSlackBytes;
    candidates.push_back({{2, -standing.arriving},
                          alone ? Victim::kAllButOldest : Victim::kExtraUpload,
                          connection.get()});
    candidates.push_back({{tier, age}, Victim::kUpload, connection.get()});
  }
  std::ranges::sort(candidates, {}, &Candidate::rank);
  for (const auto& [rank, victim, connection] : candidates) {
    const bool upload = victim != Victim::kParked && victim != Victim::kWindow;
    while (arriving_bytes_ > max_arriving_bytes_ &&
           (!upload || connection->standing().arriving > 0) && connection->Shed(victim, Full())) {
    }
  }
}

}  // namespace spectrad
