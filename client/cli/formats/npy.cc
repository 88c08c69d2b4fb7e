#include "client/cli/formats/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "client/cli/formats/recording.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct NpyType {
  // NumPy's name without the byte order.
  std::string_view code;
  std::int64_t bytes;
  Dtype dtype;
};

// The first entry for a Dtype is its exact match.
constexpr std::array<NpyType, 14> kTypes = {{
    {"f2", 2, Dtype::kFloat16},
    {"f4", 4, Dtype::kFloat32},
    {"f8", 8, Dtype::kFloat64},
    {"c8", 8, Dtype::kComplex64},
    {"c16", 16, Dtype::kComplex128},
    {"i1", 1, Dtype::kInt8},
    {"i2", 2, Dtype::kInt16},
    {"i4", 4, Dtype::kInt32},
    {"i8", 8, Dtype::kInt64},
    {"u1", 1, Dtype::kUint8},
    {"b1", 1, Dtype::kUint8},
    {"u2", 2, Dtype::kInt32},
    {"u4", 4, Dtype::kInt64},
    {"u8", 8, Dtype::kInt64},
}};

struct Header {
  std::string descr;
  bool fortran_order = false;
  std::vector<std::int64_t> shape;
};

// Parses the one Python literal that a header may be:
// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  absl::StatusOr<Header> Parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<std::vector<std::int64_t>> shape;
    if (!Take("{")) return Damaged();
    while (!Take("}")) {
      const std::optional<std::string_view> key = TakeString();
      if (!key || !Take(":")) return Damaged();
      if (*key == "descr") {
        if (Peek("[")) {
          return absl::InvalidArgumentError("it holds a structured array: save one field of it");
        }
        descr = TakeString();
      } else if (*key == "fortran_order") {
        fortran_order = TakeBool();
      } else if (*key == "shape") {
        shape = TakeShape();
        if (!shape) return Damaged();
      }
      if (!Take(",") && !Peek("}")) return Damaged();
    }
    if (!descr || !fortran_order || !shape) {
      return absl::InvalidArgumentError("its header lacks descr, fortran_order or shape");
    }
    // Anything but padding here means that the header's stated length is wrong.
    if (!absl::StripLeadingAsciiWhitespace(rest_).empty()) return Damaged();
    return Header{std::string(*descr), *fortran_order, *std::move(shape)};
  }

 private:
  absl::Status Damaged() const {
    return absl::InvalidArgumentError(
        absl::StrCat("its header is damaged at \"", absl::CHexEscape(rest_.substr(0, 20)), "\""));
  }

  bool Peek(std::string_view token) {
    rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    return rest_.starts_with(token);
  }

  bool Take(std::string_view token) { return Peek(token) && absl::ConsumePrefix(&rest_, token); }

  std::optional<std::string_view> TakeString() {
    if (!Peek("'") && !Peek("\"")) return std::nullopt;
    const std::size_t end = rest_.find(rest_.front(), 1);
    if (end == std::string_view::npos) return std::nullopt;
    const std::string_view text = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return text;
  }

  std::optional<bool> TakeBool() {
    if (Take("True")) return true;
    if (Take("False")) return false;
    return std::nullopt;
  }

  std::optional<std::vector<std::int64_t>> TakeShape() {
    if (!Take("(")) return std::nullopt;
    std::vector<std::int64_t> shape;
    while (!Take(")")) {
      std::int64_t length = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), length);
      if (error != std::errc() || length < 0) return std::nullopt;
      rest_.remove_prefix(end - rest_.data());
      shape.push_back(length);
      Take("L");  // Python 2 marked long integers.
      if (!Take(",") && !Peek(")")) return std::nullopt;
    }
    return shape;
  }

  std::string_view rest_;
};

// Parses the header and erases it from `contents`.
absl::StatusOr<Header> TakeHeader(std::string& contents) {
  absl::Status cut_short = absl::InvalidArgumentError("it is cut short inside its header");
  constexpr std::size_t kLengthAt = kMagic.size() + 2;
  if (!IsNpy(contents)) return absl::InvalidArgumentError("it is not a .npy file");
  if (contents.size() < kLengthAt) return cut_short;
  const int version = static_cast<std::uint8_t>(contents[kMagic.size()]);
  if (version < 1 || version > 3) {
    return absl::InvalidArgumentError(
        absl::StrCat("it is in version ", version, " of the .npy format, but 1 to 3 can be read"));
  }
  const std::size_t text_at = kLengthAt + (version == 1 ? 2 : 4);
  if (contents.size() < text_at) return cut_short;
  std::uint32_t length = 0;
  std::memcpy(&length, &contents[kLengthAt], text_at - kLengthAt);
  if (contents.size() < text_at + length) return cut_short;

  absl::StatusOr<Header> header =
      HeaderParser(std::string_view(contents).substr(text_at, length)).Parse();
  contents.erase(0, text_at + length);
  return header;
}

absl::StatusOr<NpyType> FindType(std::string_view descr) {
  std::string_view code = descr;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (const auto type = std::ranges::find(kTypes, code, &NpyType::code); type != kTypes.end()) {
    return *type;
  }
  if (code.starts_with('O')) {
    return absl::InvalidArgumentError("it holds pickled Python objects, which are never read");
  }
  if (code == "f12" || code == "f16" || code == "c24" || code == "c32") {
    return absl::InvalidArgumentError("it holds long doubles: save it as float64 or complex128");
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "its dtype is '", absl::CHexEscape(descr.substr(0, 20)), "', which is not a type of number"));
}

void SwapBytes(std::string& data, std::int64_t width) {
  for (auto number = data.begin(); number != data.end(); number += width) {
    std::reverse(number, number + width);
  }
}

// Extends little-endian unsigned integers with zeros.
std::string Widen(std::string_view data, std::int64_t from_bytes, std::int64_t to_bytes) {
  const std::int64_t count = std::ssize(data) / from_bytes;
  std::string wide(count * to_bytes, '\0');
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(&wide[i * to_bytes], &data[i * from_bytes], from_bytes);
  }
  return wide;
}

absl::Status CheckFitsInt64(std::string_view data) {
  for (std::size_t at = 0; at < data.size(); at += sizeof(std::uint64_t)) {
    std::uint64_t value = 0;
    std::memcpy(&value, &data[at], sizeof(value));
    if (!std::in_range<std::int64_t>(value)) {
      return absl::InvalidArgumentError(
          absl::StrCat("it holds the uint64 ", value, ", which int64 cannot: save it as float64"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool IsNpy(std::string_view contents) { return contents.starts_with(kMagic); }

absl::StatusOr<Tensor> DecodeNpy(std::string contents) {
  ABSL_ASSIGN_OR_RETURN(Header header, TakeHeader(contents));
  ABSL_ASSIGN_OR_RETURN(const NpyType type, FindType(header.descr));
  if (header.shape.empty()) {
    return absl::InvalidArgumentError("it holds a single number, not an array with an axis");
  }
  const std::int64_t count = ElementCount(header.shape);
  const std::int64_t bytes = MultiplySizes(count, type.bytes);
  if (std::ssize(contents) < bytes) {
    return absl::InvalidArgumentError(absl::StrCat("it is cut short: ", contents.size(),
                                                   " bytes of data are too few for shape ",
                                                   ShapeToString(header.shape), " of ", type.code));
  }
  if (std::ssize(contents) > bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(contents.size() - bytes, " bytes follow its array: save one array to a file"));
  }

  if (header.descr.starts_with('>')) {
    SwapBytes(contents, IsComplex(type.dtype) ? type.bytes / 2 : type.bytes);
  }
  if (type.code == "u8") {
    ABSL_RETURN_IF_ERROR(CheckFitsInt64(contents));
  }
  if (type.bytes < BytesOf(type.dtype)) {
    if (count * BytesOf(type.dtype) > kMaxRecordingBytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("as ", NameOf(type.dtype), " it is over the 2 GiB that a request holds"));
    }
    contents = Widen(contents, type.bytes, BytesOf(type.dtype));
  }
  return Tensor::Create(type.dtype, std::move(header.shape), std::move(contents),
                        header.fortran_order);
}

absl::StatusOr<std::string> EncodeNpyHeader(const Tensor& tensor) {
  const auto type = std::ranges::find(kTypes, tensor.dtype(), &NpyType::dtype);
  if (type == kTypes.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("a .npy file cannot hold ", NameOf(tensor.dtype())));
  }
  std::string text = absl::StrCat("{'descr': '", type->bytes == 1 ? "|" : "<", type->code,
                                  "', 'fortran_order': ", tensor.column_major() ? "True" : "False",
                                  ", 'shape': (", absl::StrJoin(tensor.shape(), ", "),
                                  tensor.shape().size() == 1 ? "," : "", "), }");
  // Spaces and a newline end the header at a multiple of 64 bytes.
  constexpr std::size_t kTextAt = kMagic.size() + 4;
  text.append(63 - (kTextAt + text.size()) % 64, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() % 256),
                                          static_cast<char>(text.size() / 256)};
  return absl::StrCat(kMagic, version_and_length, text);
}

}  // namespace spectrad::cli
