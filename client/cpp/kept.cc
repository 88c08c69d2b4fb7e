#include "client/cpp/kept.h"

#include <openssl/sha.h>

#include <algorithm>
#include <vector>

#include "client/cpp/client.h"

namespace spectrad::client_internal {

std::shared_ptr<const Snapshot> Snapshots::Add(std::span<const std::byte> bytes) {
  const auto snapshot = std::make_shared<Snapshot>();
  // A short string lies inside its object, where it need not be aligned for the elements.
  snapshot->bytes.reserve(std::max(bytes.size(), sizeof(std::string)));
  snapshot->bytes.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  snapshot->digest.resize(SHA256_DIGEST_LENGTH);
  SHA256(reinterpret_cast<const unsigned char*>(snapshot->bytes.data()), snapshot->bytes.size(),
         reinterpret_cast<unsigned char*>(snapshot->digest.data()));

  const Lock lock(fork_mutex);
  const auto has_gone = [](const auto& entry) { return entry.second.expired(); };
  std::erase_if(by_digest_, has_gone);
  std::erase_if(by_address_, has_gone);
  if (std::shared_ptr<const Snapshot> equal = by_digest_[snapshot->digest].lock()) return equal;
  by_digest_[snapshot->digest] = snapshot;
  by_address_[snapshot->bytes.data()] = snapshot;
  return snapshot;
}

std::shared_ptr<const Snapshot> Snapshots::WithDigest(const std::string& digest) {
  const Lock lock(fork_mutex);
  const auto found = by_digest_.find(digest);
  return found == by_digest_.end() ? nullptr : found->second.lock();
}

std::shared_ptr<const Snapshot> Snapshots::At(std::span<const std::byte> bytes) {
  const Lock lock(fork_mutex);
  const auto found = by_address_.find(bytes.data());
  if (found == by_address_.end() || bytes.empty()) return nullptr;
  std::shared_ptr<const Snapshot> snapshot = found->second.lock();
  return snapshot != nullptr && snapshot->bytes.size() == bytes.size() ? snapshot : nullptr;
}

Attempt Uploads::Send(absl::FunctionRef<Attempt(Digests)> send, std::string_view address,
                      const Deadline& deadline) {
  const std::int64_t count = count_;
  Attempt attempt = send({});
  if (ReasonOf(attempt.status) != v1::Refusal::REASON_NOT_KEPT) return attempt;
  const std::unique_lock turn(turn_, absl::ToChronoTime(deadline.time));
  if (!turn) return {TimedOut(address, deadline)};
  if (count != count_) attempt = send({});

  // The server may evict one tensor while another is on its way.
  std::vector<std::string> missing;
  while (const std::optional<v1::Refusal> refusal = RefusalOf(attempt.status)) {
    const std::size_t before = missing.size();
    for (const std::string& digest : refusal->missing_digests()) {
      if (std::ranges::count(missing, digest) == 0) missing.push_back(digest);
    }
    if (missing.size() == before) break;
    attempt = send(missing);
    ++count_;
  }
  return attempt;
}

}  // namespace spectrad::client_internal
