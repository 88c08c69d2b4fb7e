#ifndef SPECTRAD_TESTS_SERVER_MESSAGE_BYTES_H_
#define SPECTRAD_TESTS_SERVER_MESSAGE_BYTES_H_

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "server/codec/message_bytes.h"

namespace spectrad {

// A copy of `bytes` as a transport might deliver it: an empty slice, and then slices of this size,
// each in memory of its own.
inline MessageBytes Sliced(std::string_view bytes, std::size_t slice_bytes = 1 << 20) {
  auto parts = std::make_shared<std::vector<std::vector<char>>>(1);
  for (std::size_t at = 0; at < bytes.size(); at += slice_bytes) {
    const std::string_view part = bytes.substr(at, slice_bytes);
    parts->emplace_back(part.begin(), part.end());
  }
  MessageBytes::Slices slices;
  for (const std::vector<char>& part : *parts) {
    slices.emplace_back(reinterpret_cast<const std::byte*>(part.data()), part.size());
  }
  return MessageBytes(std::move(slices), std::move(parts));
}

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_SERVER_MESSAGE_BYTES_H_
