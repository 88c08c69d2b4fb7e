#include "server/local/frame_reader.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <utility>

namespace spectrad {
namespace {

std::int64_t PlaceBytes(const frames::RequestHeader& header) {
  return (header.inputs + header.outputs) * sizeof(frames::Place);
}

}  // namespace

bool FrameReader::Receive(int socket, bool wait) {
  std::memmove(bytes_.get(), bytes_.get() + start_, end_ - start_);
  end_ -= std::exchange(start_, 0);
  const ssize_t count = recv(socket, &bytes_[end_], kCapacity - end_, wait ? 0 : MSG_DONTWAIT);
  if (count <= 0) return count < 0 && (errno == EAGAIN || errno == EINTR);
  end_ += count;
  return true;
}

frames::RequestHeader FrameReader::header() const {
  frames::RequestHeader header;
  std::memcpy(&header, &bytes_[start_], sizeof(header));
  return header;
}

bool FrameReader::HasFrame() const {
  const std::int64_t rest = end_ - start_ - std::int64_t{sizeof(frames::RequestHeader)};
  if (rest < 0) return false;
  const Frame frame = {header()};
  return frame.too_long() || rest >= PlaceBytes(frame.header) + frame.header.size;
}

Frame FrameReader::Take() {
  Frame frame = {header()};
  start_ += sizeof(frame.header);
  if (frame.too_long()) return frame;
  frame.places.resize(frame.header.inputs + frame.header.outputs);
  std::memcpy(frame.places.data(), bytes_.get() + start_, PlaceBytes(frame.header));
  start_ += PlaceBytes(frame.header);
  frame.body = {bytes_.get() + start_, frame.header.size};
  start_ += frame.header.size;
  return frame;
}

}  // namespace spectrad
