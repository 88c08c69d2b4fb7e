#include "client/cpp/local/shared_buffers.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "client/cpp/process.h"

namespace spectrad::client_internal {
namespace {

constexpr absl::Duration kRefusalLifetime = absl::Milliseconds(100);
constexpr std::size_t kPageBytes = 4096;

// Writes to each page, so that the memory is charged to this process and not to the server.
bool TouchPages(std::span<std::byte> bytes, const Deadline& deadline) {
  constexpr std::size_t kBytesBetweenChecks = 4 << 20;
  for (std::size_t offset = 0; offset < bytes.size(); offset += kPageBytes) {
    if (offset % kBytesBetweenChecks == 0 && deadline.HasPassed()) return false;
    *static_cast<volatile std::byte*>(&bytes[offset]) = {};
  }
  return true;
}

}  // namespace

Attempt SharedBuffers::ForStaging(std::int64_t bytes, const Deadline& deadline, Memory& memory) {
  if (std::optional<Memory> unused = staging_->Take(bytes)) {
    memory = *std::move(unused);
    return {};
  }
  const std::int64_t size = MemoryCache::SizeFor(bytes);
  Attempt attempt = Create(size, deadline, memory);
  // Rounding up may be all that put it over the limit.
  if (IsTooLarge(attempt.status) && size > bytes) attempt = Create(bytes, deadline, memory);
  if (!attempt.ok()) return attempt;
  // A forked child would keep the pages alive, and has no use for them.
  madvise(memory.bytes.data(), memory.bytes.size(), MADV_DONTFORK);
  memory = staging_->Lend(std::move(memory));
  return {};
}

Attempt SharedBuffers::ForTensor(std::int64_t bytes, const Deadline& deadline, Memory& memory) {
  Attempt attempt = Create(bytes, deadline, memory);
  if (!attempt.ok()) return attempt;
  const Lock lock(mutex_);
  std::erase_if(tensors_, [](const auto& entry) { return entry.second.owner.expired(); });
  tensors_[reinterpret_cast<std::uintptr_t>(memory.bytes.data())] = {memory.bytes.size(),
                                                                     memory.buffer, memory.owner};
  return {};
}

std::optional<frames::Place> SharedBuffers::Find(std::span<const std::byte> bytes) {
  const auto start = reinterpret_cast<std::uintptr_t>(bytes.data());
  const Lock lock(mutex_);
  const auto after = tensors_.upper_bound(start);
  if (after == tensors_.begin() || bytes.empty()) return std::nullopt;
  const auto& [base, buffer] = *std::prev(after);
  if (start - base + bytes.size() > buffer.size || buffer.owner.expired()) return std::nullopt;
  return frames::Place{buffer.number, start - base, bytes.size()};
}

Attempt SharedBuffers::Create(std::int64_t bytes, const Deadline& deadline, Memory& memory) {
  const frames::Place place = {.buffer = ++last_number_, .size = static_cast<std::uint64_t>(bytes)};
  Descriptor descriptor;
  Attempt attempt = AskFor(place, deadline, descriptor);
  if (!attempt.ok()) return attempt;

  struct stat file = {};
  void* const start =
      fstat(descriptor.get(), &file) == 0 && file.st_size >= bytes
          ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor.get(), 0)
          : MAP_FAILED;
  if (start == MAP_FAILED) {
    socket_->FreeBuffer(place.buffer);
    return {
        .status = absl::ResourceExhaustedError(absl::StrCat(
            "a shared buffer of ", bytes,
            " bytes cannot be mapped: this process may be out of memory or of file descriptors")),
        .short_of_memory = true};
  }
  const auto release = [place, socket = std::weak_ptr(socket_), process = Process()](void* own) {
    munmap(own, place.size);
    const std::shared_ptr<LocalSocket> alive = process.IsCurrent() ? socket.lock() : nullptr;
    if (alive != nullptr) alive->FreeBuffer(place.buffer);
  };
  Memory mapped = {{static_cast<std::byte*>(start), place.size}, {start, release}, place.buffer};
  if (!TouchPages(mapped.bytes, deadline)) return {TimedOut(socket_->address(), deadline)};

  // A buffer that cannot be pinned still works.
  std::shared_ptr<LocalSocket::Call> call;
  attempt =
      socket_->Exchange({.kind = frames::Kind::kPinBuffer, .inputs = {&place, 1}}, deadline, call);
  if (attempt.cut_off || absl::IsDeadlineExceeded(attempt.status)) return attempt;
  memory = std::move(mapped);
  return {};
}

Attempt SharedBuffers::AskFor(const frames::Place& place, const Deadline& deadline,
                              Descriptor& descriptor) {
  const std::unique_lock turn(asking_, absl::ToChronoTime(deadline.time));
  if (!turn) return {TimedOut(socket_->address(), deadline)};
  if (place.size >= refused_bytes_ && absl::Now() < refused_until_) return refusal_;
  std::shared_ptr<LocalSocket::Call> call;
  Attempt attempt =
      socket_->Exchange({.kind = frames::Kind::kNewBuffer, .inputs = {&place, 1}}, deadline, call);
  if (attempt.ok()) descriptor = std::move(call->descriptor);
  // The server may yet make it.
  if (absl::IsDeadlineExceeded(attempt.status) && call != nullptr)
    socket_->FreeBuffer(place.buffer);

  const bool busy = ReasonOf(attempt.status) == v1::Refusal::REASON_SERVER_BUSY;
  attempt.short_of_memory = busy || absl::IsResourceExhausted(attempt.status);
  if (!attempt.short_of_memory) return attempt;
  // The room that this makes comes a moment later, for the next attempt.
  if (busy) staging_->Clear();
  refusal_ = attempt;
  refused_bytes_ = place.size;
  refused_until_ = absl::Now() + kRefusalLifetime;
  return attempt;
}

}  // namespace spectrad::client_internal
