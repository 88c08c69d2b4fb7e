#include "server/core/kept_tensors.h"

#include <openssl/evp.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace spectrad {
namespace {

// Each part is hashed while the copy has it in the processor's cache.
constexpr std::int64_t kHashedBytes = std::int64_t{256} << 10;
// What an entry takes besides its payload.
constexpr std::int64_t kEntryBytes = 1024;
constexpr std::int64_t kAlignment = 256;

}  // namespace

absl::StatusOr<std::shared_ptr<KeptTensor>> KeptTensor::Copy(const Source& payload,
                                                             std::int64_t bytes,
                                                             const std::string& digest,
                                                             const std::string& field,
                                                             const Caller& caller) {
  auto tensor = std::make_shared<KeptTensor>();
  tensor->size_ = bytes;
  void* memory = std::aligned_alloc(kAlignment, RoundUpSize(bytes + 1, kAlignment));
  tensor->host_.reset(static_cast<std::byte*>(memory), std::free);
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (memory == nullptr || hash == nullptr) return ServerIsFull("it cannot allocate a tensor");
  bool hashed = EVP_DigestInit(hash.get(), EVP_sha256()) == 1;
  for (std::int64_t at = 0; at < bytes && hashed; at += kHashedBytes) {
    ABSL_RETURN_IF_ERROR(caller.CheckWaiting(Clock::now()));
    const absl::Span<std::byte> part(tensor->host_.get() + at, std::min(kHashedBytes, bytes - at));
    payload.Read(at, part);
    hashed = EVP_DigestUpdate(hash.get(), part.data(), part.size()) == 1;
  }
  std::string found(EVP_MD_size(EVP_sha256()), '\0');
  auto* const into = reinterpret_cast<unsigned char*>(found.data());
  if (!hashed || EVP_DigestFinal(hash.get(), into, nullptr) != 1) {
    return absl::InternalError("OpenSSL failed");
  }
  if (found == digest) return tensor;
  return absl::InvalidArgumentError(
      absl::StrCat(field, ".digest is ", absl::BytesToHexString(digest),
                   ", but the SHA-256 of its data is ", absl::BytesToHexString(found)));
}

void KeptTensor::Read(std::int64_t offset, absl::Span<std::byte> to) const {
  std::memcpy(to.data(), host_.get() + offset, to.size());
}

Place KeptTensor::PlaceFor(Backend& device, std::int64_t offset) const {
  if (memory_ == nullptr) return {};
  const Lock lock(mutex_);
  auto copy = std::ranges::find(copies_, &device, [](const auto& each) { return each.first; });
  if (copy == copies_.end()) copy = copies_.insert(copy, {&device, device.Keep(host_, size_)});
  if (copy->second == nullptr) return {};
  return {Location::kDevice, absl::MakeSpan(copy->second.get() + offset, size_ - offset)};
}

KeptTensors::KeptTensors(Admission& admission)
    : admission_(admission),
      max_bytes_(std::min(admission.limits().kept_bytes(), admission.device().memory_bytes / 8)) {}

std::shared_ptr<const KeptTensor> KeptTensors::Find(const Identity& owner,
                                                    const std::string& digest) {
  const Key key(owner, digest);
  const Lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

std::shared_ptr<const KeptTensor> KeptTensors::Add(const Identity& owner, const std::string& digest,
                                                   std::shared_ptr<KeptTensor> tensor) {
  if (std::shared_ptr<const KeptTensor> known = Find(owner, digest)) return known;
  const std::int64_t bytes = tensor->size() + kEntryBytes;
  if (bytes > max_bytes_) return tensor;
  Key key(owner, digest);
  const Lock lock(mutex_);
  if (const auto raced = index_.find(key); raced != index_.end()) return raced->second->second;
  // Evicting a tensor that a request holds would free nothing.
  for (auto entry = entries_.end(); account_.held + bytes > max_bytes_;) {
    if (entry == entries_.begin()) return tensor;
    if ((--entry)->second.use_count() > 1) continue;
    index_.erase(entry->first);
    entry = entries_.erase(entry);
  }
  tensor->memory_ =
      admission_.ledger().ReserveOverhead(account_, bytes, admission_.most_with_buffers());
  if (tensor->memory_ == nullptr) return tensor;
  entries_.emplace_front(key, tensor);
  index_.emplace(std::move(key), entries_.begin());
  return tensor;
}

void KeptTensors::Clear() {
  Entries evicted;
  const Lock lock(mutex_);
  index_.clear();
  evicted.swap(entries_);
}

}  // namespace spectrad
