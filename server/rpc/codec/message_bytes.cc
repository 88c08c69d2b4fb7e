#include "server/rpc/codec/message_bytes.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace spectrad {

MessageBytes::MessageBytes(std::vector<grpc::Slice> slices) : slices_(std::move(slices)) {
  for (const grpc::Slice& slice : slices_) starts_.push_back(starts_.back() + slice.size());
}

void MessageBytes::Read(std::int64_t offset, absl::Span<std::byte> to) const {
  for (auto i = std::ranges::upper_bound(starts_, offset) - starts_.begin() - 1; !to.empty(); ++i) {
    const std::int64_t size = std::min<std::int64_t>(to.size(), starts_[i + 1] - offset);
    if (size == 0) continue;
    std::memcpy(to.data(), slices_[i].begin() + (offset - starts_[i]), size);
    to.remove_prefix(size);
    offset += size;
  }
}

}  // namespace spectrad
