#ifndef SPECTRAD_SERVER_CORE_KEPT_TENSORS_H_
#define SPECTRAD_SERVER_CORE_KEPT_TENSORS_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/core/admission.h"

namespace spectrad {

// The bytes of one tensor, in memory that no client can change. Thread-safe.
class KeptTensor final : public Source {
 public:
  // Copies `bytes` bytes of `payload`, and hashes the copy. Fails with INVALID_ARGUMENT, naming
  // `field`, unless that gives `digest`. Gives up once the caller has.
  static absl::StatusOr<std::shared_ptr<KeptTensor>> Copy(const Source& payload, std::int64_t bytes,
                                                          const std::string& digest,
                                                          const std::string& field,
                                                          const Caller& caller);

  std::int64_t size() const { return size_; }
  void Read(std::int64_t offset, absl::Span<std::byte> to) const override;
  // A tensor that is in the cache is copied to each device when that first needs it.
  Place PlaceFor(Backend& device, std::int64_t offset) const override;

 private:
  friend class KeptTensors;

  // Null unless the cache has taken it. Set before any other thread sees the tensor.
  Ledger::Reservation memory_;
  std::shared_ptr<std::byte> host_;
  std::int64_t size_ = 0;
  mutable Mutex mutex_;
  mutable std::vector<std::pair<Backend*, std::shared_ptr<std::byte>>> copies_
      ABSL_GUARDED_BY(mutex_);
};

// The tensors that callers have asked the server to keep, by identity and digest. It is a cache:
// the least recently used go when there is no room, and their callers send them again. A request
// that holds one can use it to the end. Thread-safe; must outlive its tensors.
class KeptTensors {
 public:
  explicit KeptTensors(Admission& admission);

  // Null if it is not kept.
  std::shared_ptr<const KeptTensor> Find(const Identity& owner, const std::string& digest);
  // Keeps a new tensor if there is room. Returns the one to use: it, or an equal one.
  std::shared_ptr<const KeptTensor> Add(const Identity& owner, const std::string& digest,
                                        std::shared_ptr<KeptTensor> tensor);
  void Clear();

  std::int64_t bytes() const { return account_.held; }

 private:
  using Key = std::pair<Identity, std::string>;
  using Entries = std::list<std::pair<Key, std::shared_ptr<const KeptTensor>>>;

  Admission& admission_;
  const std::int64_t max_bytes_;
  // Also counts the evicted tensors that requests still hold.
  Ledger::Account account_;
  Mutex mutex_;
  // The most recently used is first.
  Entries entries_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Key, Entries::iterator> index_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CORE_KEPT_TENSORS_H_
