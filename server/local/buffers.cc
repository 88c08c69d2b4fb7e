#include "server/local/buffers.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace spectrad {
namespace {

// The driver launches nothing while it pins, so a buffer is pinned in parts. Smaller ones hold
// other callers up for less, but each is a copy of its own across PCIe. `./dev bench jobs` shows
// both, in its parts `pinning` and `calls`.
constexpr std::int64_t kPinBytes = std::int64_t{4} << 20;

// A process may have 65,530 mappings by default. Sessions that have many buffers stop earlier, so
// that every session can get a few.
constexpr int kMostBuffers = 32768;
constexpr int kMostBuffersOfSession = 4096;
constexpr int kFewBuffers = 32;

absl::Status CannotMap() {
  return ServerIsFull("it cannot make the buffer: " + std::generic_category().message(errno));
}

}  // namespace

// One mapping. Any thread may use its bytes, but only the pinner's may pin or destroy it.
class SharedBuffer {
 public:
  SharedBuffer(BufferHost& host, std::shared_ptr<Session> session, Ledger::Reservation memory,
               absl::Span<std::byte> pages, std::int64_t size)
      : host_(host),
        session_(std::move(session)),
        memory_(std::move(memory)),
        pages_(pages),
        size_(size) {
    ++host_.count;
    host_.bytes += pages_.size();
  }

  ~SharedBuffer() {
    pins_.clear();
    munmap(pages_.data(), pages_.size());
    --host_.count;
    host_.bytes -= pages_.size();
  }

  std::byte* data() const { return pages_.data(); }
  std::int64_t size() const { return size_; }

  // One copy by the GPU must not cross from one pinned part into the next.
  Place PlaceAt(std::int64_t offset, std::int64_t bytes) const {
    if (offset >= pinned_bytes_) return {};
    return {Location::kPinned,
            pages_.subspan(offset, std::min(bytes, kPinBytes - offset % kPinBytes))};
  }

  // Pins the next part. False if none is left that can be pinned.
  bool PinMore() {
    const absl::Span<std::byte> part = pages_.subspan(pinned_bytes_, kPinBytes);
    std::shared_ptr<void> pin = part.empty() ? nullptr : host_.device.Pin(part);
    if (pin == nullptr) return false;
    pins_.push_back(std::move(pin));
    pinned_bytes_ += part.size();
    return true;
  }

 private:
  BufferHost& host_;
  // It has the account of `memory_`.
  const std::shared_ptr<Session> session_;
  const Ledger::Reservation memory_;
  const absl::Span<std::byte> pages_;
  const std::int64_t size_;
  std::vector<std::shared_ptr<void>> pins_;
  std::atomic<std::int64_t> pinned_bytes_ = 0;
};

namespace {

// Each part is a task of its own, so that a small buffer need not wait for a large one.
void PinInTurns(WorkerPool& pinner, std::shared_ptr<SharedBuffer> buffer,
                const std::atomic<bool>& cancelled, absl::AnyInvocable<void()> done) {
  pinner.Post([&pinner, &cancelled, buffer = std::move(buffer), done = std::move(done)]() mutable {
    if (cancelled || !buffer->PinMore()) return done();
    PinInTurns(pinner, std::move(buffer), cancelled, std::move(done));
  });
}

}  // namespace

void BufferRegion::Read(std::int64_t offset, absl::Span<std::byte> to) const {
  if (!to.empty()) std::memcpy(to.data(), buffer_->data() + start_ + offset, to.size());
}

void BufferRegion::Write(std::int64_t offset, absl::Span<const std::byte> from) {
  if (!from.empty()) std::memcpy(buffer_->data() + start_ + offset, from.data(), from.size());
}

Place BufferRegion::PlaceAt(std::int64_t offset) const {
  return offset < size_ ? buffer_->PlaceAt(start_ + offset, size_ - offset) : Place{};
}

absl::StatusOr<Descriptor> Buffers::Add(const frames::Place& place) {
  if (buffers_.contains(place.buffer)) {
    return absl::InvalidArgumentError(absl::StrCat("buffer ", place.buffer, " exists already"));
  }
  if (place.size == 0) return absl::InvalidArgumentError("a buffer needs a size of at least 1");
  if (buffers_.size() >= kMostBuffersOfSession ||
      host_.count >= (buffers_.size() < kFewBuffers ? kMostBuffers : kMostBuffers / 2)) {
    return ServerIsFull("it has too many buffers");
  }
  const std::int64_t size = std::min<std::uint64_t>(place.size, kTooLarge);
  const std::int64_t bytes = RoundUpSize(size, getpagesize());
  ABSL_ASSIGN_OR_RETURN(Ledger::Reservation memory,
                        host_.admission.ReserveBuffer(*session_, bytes));

  Descriptor file(memfd_create("spectrad", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // If the client could shrink the file, our next access would end the server with SIGBUS.
  if (file.get() < 0 || ftruncate(file.get(), size) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return CannotMap();
  }
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) return CannotMap();
  const auto destroy = [&pinner = host_.pinner](SharedBuffer* buffer) {
    pinner.Post([buffer] { delete buffer; });
  };
  buffers_[place.buffer].reset(
      new SharedBuffer(host_, session_, std::move(memory),
                       absl::MakeSpan(static_cast<std::byte*>(start), bytes), size),
      destroy);
  return file;
}

absl::Status Buffers::Free(std::uint64_t number) {
  ABSL_RETURN_IF_ERROR(Find(number).status());
  buffers_.erase(number);
  return absl::OkStatus();
}

absl::Status Buffers::Pin(std::uint64_t number, const std::atomic<bool>& cancelled,
                          absl::AnyInvocable<void()> done) {
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<SharedBuffer> buffer, Find(number));
  PinInTurns(host_.pinner, std::move(buffer), cancelled, std::move(done));
  return absl::OkStatus();
}

absl::StatusOr<BufferRegion> Buffers::Resolve(const frames::Place& place) const {
  if (place.size == 0) return BufferRegion(nullptr, 0, 0);
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<SharedBuffer> buffer, Find(place.buffer));
  const std::uint64_t size = buffer->size();
  if (place.offset > size || place.size > size - place.offset) {
    return absl::InvalidArgumentError(absl::StrCat(place.size, " bytes at offset ", place.offset,
                                                   " lie beyond buffer ", place.buffer,
                                                   ", which has ", size));
  }
  return BufferRegion(std::move(buffer), place.offset, place.size);
}

absl::StatusOr<std::shared_ptr<SharedBuffer>> Buffers::Find(std::uint64_t number) const {
  if (const auto found = buffers_.find(number); found != buffers_.end()) return found->second;
  return absl::InvalidArgumentError(absl::StrCat("the session has no buffer ", number));
}

}  // namespace spectrad
