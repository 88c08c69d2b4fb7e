// Writes protobuf's wire format, for the two places that keep payloads away from its classes.

#ifndef SPECTRAD_SERVER_CODEC_VARINT_H_
#define SPECTRAD_SERVER_CODEC_VARINT_H_

#include <array>
#include <cstdint>

#include "google/protobuf/io/coded_stream.h"

namespace spectrad {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// `out` is a sequence of chars.
void AppendVarint(std::uint64_t value, auto& out) {
  std::array<std::uint8_t, 10> bytes;
  out.insert(out.end(), bytes.data(),
             google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(value, bytes.data()));
}

void AppendTag(int field, WireType type, auto& out) {
  AppendVarint(static_cast<std::uint64_t>(field) << 3 | type, out);
}

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_CODEC_VARINT_H_
