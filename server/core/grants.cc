#include "server/core/grants.h"

#include <openssl/rand.h>

#include <utility>

#include "absl/log/check.h"
#include "absl/strings/escaping.h"

namespace spectrad {
namespace {

constexpr int kMostGrants = 16384;

}  // namespace

std::string NewSecret() {
  std::string bytes(16, '\0');
  CHECK(RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size()) == 1)
      << "OpenSSL has no random numbers";
  return absl::BytesToHexString(bytes);
}

void Grants::Offer(std::string socket) {
  const Lock lock(mutex_);
  socket_ = std::move(socket);
}

v1::ShareMemoryResponse Grants::Add(Grant grant) {
  v1::ShareMemoryResponse response;
  const Lock lock(mutex_);
  if (socket_.empty() || !Holds(grant)) return response;
  grant.server_secret = NewSecret();
  response.set_socket(socket_);
  response.set_client_secret(NewSecret());
  response.set_server_secret(grant.server_secret);
  oldest_first_.push_back(Tokens::DigestOf(response.client_secret()));
  grants_[oldest_first_.back()] = std::move(grant);
  // A forked child may yet need the grant of its parent's session.
  for (int tries = oldest_first_.size() - 1; tries > 0 && oldest_first_.size() > kMostGrants;
       --tries) {
    const auto oldest = grants_.find(oldest_first_.front());
    oldest_first_.pop_front();
    if (oldest->second.copies.use_count() > 1) {
      oldest_first_.push_back(oldest->first);
    } else {
      grants_.erase(oldest);
    }
  }
  return response;
}

std::optional<Grant> Grants::Find(const std::string& client_secret) {
  const Lock lock(mutex_);
  const auto found = grants_.find(Tokens::DigestOf(client_secret));
  if (found == grants_.end() || !Holds(found->second)) return std::nullopt;
  return found->second;
}

}  // namespace spectrad
