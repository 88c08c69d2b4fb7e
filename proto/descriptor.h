#ifndef SPECTRAD_PROTO_DESCRIPTOR_H_
#define SPECTRAD_PROTO_DESCRIPTOR_H_

#include <unistd.h>

#include <utility>

namespace spectrad {

// Owns a file descriptor, or none if it is negative. The server and the C++ client hold their
// sockets in these, and the shared buffers that travel with the frames of frames.h.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.Release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int get() const { return number_; }
  int Release() { return std::exchange(number_, -1); }

 private:
  int number_;
};

}  // namespace spectrad

#endif  // SPECTRAD_PROTO_DESCRIPTOR_H_
