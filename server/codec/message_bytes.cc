#include "server/codec/message_bytes.h"

#include <algorithm>
#include <cstring>
#include <utility>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace spectrad {
namespace {

// Copies with stores that bypass the cache, which memcpy() uses only for far larger pieces.
void CopyPastCache(void* target, const void* source, std::size_t bytes) {
  auto* to = static_cast<char*>(target);
  const auto* from = static_cast<const char*>(source);
  std::size_t done = 0;
#ifdef __x86_64__
  // One core waits for memory, and fetches more at once from several places than from one.
  constexpr std::size_t kLine = 64, kParts = 4, kAhead = 512;
  if (bytes >= 4096) {
    done = -reinterpret_cast<std::uintptr_t>(to) % kLine;
    std::memcpy(to, from, done);
    const std::size_t part = (bytes - done) / (kParts * kLine) * kLine;
    for (std::size_t line = done; line < done + part; line += kLine) {
      for (std::size_t at = line; at < line + kParts * part; at += part) {
        _mm_prefetch(from + std::min(at + kAhead, bytes), _MM_HINT_T1);
        for (int i = 0; i < kLine / sizeof(__m128i); ++i) {
          _mm_stream_si128(reinterpret_cast<__m128i*>(to + at) + i,
                           _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at) + i));
        }
      }
    }
    _mm_sfence();
    done += kParts * part;
  }
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

}  // namespace

MessageBytes::MessageBytes(Slices slices, std::shared_ptr<const void> owner)
    : slices_(std::move(slices)), owner_(std::move(owner)) {
  for (const auto& slice : slices_) starts_.push_back(starts_.back() + slice.size());
}

void MessageBytes::Read(std::int64_t offset, absl::Span<std::byte> to, auto copy) const {
  for (auto i = std::ranges::upper_bound(starts_, offset) - starts_.begin() - 1; !to.empty(); ++i) {
    const std::int64_t size = std::min<std::int64_t>(to.size(), starts_[i + 1] - offset);
    if (size == 0) continue;
    copy(to.data(), slices_[i].begin() + (offset - starts_[i]), size);
    to.remove_prefix(size);
    offset += size;
  }
}

void MessageBytes::Read(std::int64_t offset, absl::Span<std::byte> to) const {
  Read(offset, to, [](void* target, const void* source, std::size_t bytes) {
    std::memcpy(target, source, bytes);
  });
}

void MessageBytes::ReadPastCache(std::int64_t offset, absl::Span<std::byte> to) const {
  Read(offset, to, CopyPastCache);
}

}  // namespace spectrad
