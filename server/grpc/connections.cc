#include "server/grpc/connections.h"

#include <algorithm>

namespace spectrad {

class Connections::Listing final : public Meter {
 public:
  Listing(Connections& owner, ConnectionNumber number, std::shared_ptr<Connection> connection)
      : owner_(owner), number_(number), connection_(std::move(connection)) {}

  ~Listing() override {
    owner_.limit_.Remove(connection_);
    const Lock lock(owner_.mutex_);
    owner_.open_.erase(number_);
  }

  void Received(std::int64_t bytes) override {
    const Clock::time_point now = Clock::now();
    // Judge before this read counts, since it may well complete what was arriving.
    if (!connection_->session().authenticated &&
        connection_->usage().uploads.arriving > Admission::kUnauthenticatedBytes) {
      connection_->Shed(Connection::Victim::kUpload,
                        absl::ResourceExhaustedError("the request is too long for this method"));
    }
    if (owner_.admission_->TooMuchIsArriving()) owner_.ShedUploads(now);
    connection_->Received(bytes, now);
  }

  void Sent(std::int64_t bytes) override { connection_->Sent(bytes); }

 private:
  Connections& owner_;
  const ConnectionNumber number_;
  const std::shared_ptr<Connection> connection_;
};

std::shared_ptr<Meter> Connections::Open(ConnectionNumber number, std::function<void()> close) {
  auto connection =
      std::make_shared<Connection>(admission_->arriving_bytes(), std::move(close), Clock::now());
  limit_.Add(connection);
  const Lock lock(mutex_);
  open_[number] = connection;
  return std::make_shared<Listing>(*this, number, std::move(connection));
}

std::shared_ptr<Connection> Connections::Find(ConnectionNumber number) {
  const Lock lock(mutex_);
  if (const auto listed = open_.find(number); listed != open_.end()) return listed->second;
  return std::make_shared<Connection>(admission_->arriving_bytes(), [] {}, Clock::now());
}

void Connections::Sweep(Clock::time_point now) {
  for (const std::shared_ptr<Connection>& connection : All()) connection->Sweep(now);
  limit_.Sweep();
}

void Connections::TellCalls(void (OpenCall::*news)()) {
  for (const std::shared_ptr<Connection>& connection : All()) connection->TellCalls(news);
}

int Connections::count() {
  const Lock lock(mutex_);
  return open_.size();
}

std::vector<std::shared_ptr<Connection>> Connections::All() {
  std::vector<std::shared_ptr<Connection>> all;
  const Lock lock(mutex_);
  all.reserve(open_.size());
  for (const auto& [number, connection] : open_) all.push_back(connection);
  return all;
}

void Connections::ShedUploads(Clock::time_point now) {
  const Lock lock(shedding_);
  if (!admission_->TooMuchIsArriving()) return;
  using Victim = Connection::Victim;
  enum Tier { kUnauthenticated, kQuiet, kBeyondOneUpload, kNewest };
  struct Candidate {
    // The lowest is shed first.
    std::pair<Tier, std::int64_t> rank;
    Victim victim;
    Connection* connection;
  };
  const std::vector<std::shared_ptr<Connection>> all = All();
  std::vector<Candidate> candidates;
  for (const std::shared_ptr<Connection>& connection : all) {
    const auto add = [&](Tier tier, std::int64_t order, Victim victim) {
      candidates.push_back({{tier, order}, victim, connection.get()});
    };
    const Connection::Usage usage = connection->usage();
    const UploadEstimate::Counts& uploads = usage.uploads;
    const std::int64_t held = uploads.arriving + usage.parked_bytes + uploads.paused_arriving;
    if (usage.parked_bytes > 0) add(kBeyondOneUpload, -held, Victim::kParked);
    // Paused streams go just after parked messages, whose streams lose only one request.
    if (uploads.paused_arriving > 0) add(kBeyondOneUpload, 1 - held, Victim::kPausedStream);
    if (uploads.arriving == 0) continue;
    // Only one connection at a time may hold more than its estimate: the last that is left.
    const bool alone =
        uploads.arriving > admission_->arriving_bytes() - Admission::kArrivingSlackBytes;
    add(kBeyondOneUpload, -uploads.arriving, alone ? Victim::kAllButOldest : Victim::kExtraUpload);
    Tier tier = now - uploads.last_heard > UploadEstimate::kQuietTime ? kQuiet : kNewest;
    if (!connection->session().authenticated) tier = kUnauthenticated;
    add(tier, (now - uploads.arriving_since).count(), Victim::kUpload);
  }
  std::ranges::sort(candidates, {}, &Candidate::rank);
  const absl::Status why = ServerIsFull("too many bytes are arriving");
  for (const auto& [rank, victim, connection] : candidates) {
    const bool upload = victim != Victim::kParked && victim != Victim::kPausedStream;
    while (admission_->TooMuchIsArriving() &&
           (!upload || connection->usage().uploads.arriving > 0) && connection->Shed(victim, why)) {
    }
  }
}

}  // namespace spectrad
