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
#include "client/cli/formats/packed.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxNpyAxes = 64;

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
          return Unreadable("it holds a structured array: save one field of it");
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
      return Unreadable("its header lacks descr, fortran_order or shape");
    }
    // Anything but padding here means that the header's stated length is wrong.
    if (!absl::StripLeadingAsciiWhitespace(rest_).empty()) return Damaged();
    return Header{std::string(*descr), *fortran_order, *std::move(shape)};
  }

 private:
  absl::Status Damaged() const {
    return Unreadable("its header is damaged at \"", absl::CHexEscape(rest_.substr(0, 20)), "\"");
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

// Sets `end` to the offset of the elements.
absl::StatusOr<Header> ReadHeader(Input& input, std::int64_t& end) {
  constexpr std::size_t kLengthAt = kMagic.size() + 2;
  constexpr std::uint32_t kMaxLength = 1 << 20;
  absl::Status cut_short = Unreadable("it is cut short inside its header");
  ABSL_ASSIGN_OR_RETURN(const std::string head, input.Peek(0, kLengthAt + 4));
  if (!IsNpy(head)) return Unreadable("it is not a .npy file");
  if (head.size() < kLengthAt) return cut_short;
  const int version = static_cast<std::uint8_t>(head[kMagic.size()]);
  if (version < 1 || version > 3) {
    return Unreadable("it is in version ", version, " of the .npy format, but 1 to 3 can be read");
  }
  const std::size_t text_at = kLengthAt + (version == 1 ? 2 : 4);
  if (head.size() < text_at) return cut_short;
  std::uint32_t length = 0;
  std::memcpy(&length, &head[kLengthAt], text_at - kLengthAt);
  if (length > kMaxLength) return Unreadable("its header is damaged: it claims ", length, " bytes");
  ABSL_ASSIGN_OR_RETURN(const std::string text, input.Peek(text_at, length));
  if (text.size() < length) return cut_short;
  end = text_at + length;
  return HeaderParser(text).Parse();
}

absl::StatusOr<NpyType> FindType(std::string_view descr) {
  std::string_view code = descr;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (const auto type = std::ranges::find(kTypes, code, &NpyType::code); type != kTypes.end()) {
    return *type;
  }
  if (code.starts_with('O')) {
    return Unreadable("it holds pickled Python objects, which are never read");
  }
  if (code == "f12" || code == "f16" || code == "c24" || code == "c32") {
    return Unreadable("it holds long doubles: save it as float64 or complex128");
  }
  return Unreadable("its dtype is '", absl::CHexEscape(descr.substr(0, 20)),
                    "', which is not a type of number");
}

absl::Status CheckNothingFollows(Input& input, std::int64_t end) {
  ABSL_ASSIGN_OR_RETURN(const std::int64_t more, input.Await(end, 1));
  if (more == 0) return absl::OkStatus();
  return Unreadable("from byte ", end, ", more bytes follow its array: save one array to a file");
}

}  // namespace

bool IsNpy(std::string_view head) { return head.starts_with(kMagic); }

absl::StatusOr<std::unique_ptr<Reader>> OpenNpy(std::unique_ptr<Input> input) {
  Packing packing = {.encoding = {}, .full_scale = false, .check_rest = CheckNothingFollows};
  ABSL_ASSIGN_OR_RETURN(const Header header, ReadHeader(*input, packing.offset));
  ABSL_ASSIGN_OR_RETURN(const NpyType type, FindType(header.descr));
  if (header.shape.empty())
    return Unreadable("it holds a single number, not an array with an axis");
  if (header.shape.size() > kMaxNpyAxes) {
    return Unreadable("it has ", header.shape.size(), " axes, but NumPy allows ", kMaxNpyAxes);
  }
  const char letter = type.code[0];
  packing.encoding = {.kind = letter == 'i'                    ? Encoding::kSigned
                              : letter == 'u' || letter == 'b' ? Encoding::kUnsigned
                                                               : Encoding::kFloat,
                      .bytes = static_cast<int>(letter == 'c' ? type.bytes / 2 : type.bytes),
                      .complex = letter == 'c',
                      .big_endian = header.descr.starts_with('>')};
  packing.interleaved = header.fortran_order;
  packing.bytes = MultiplySizes(ElementCount(header.shape), type.bytes);
  if (packing.bytes == kTooLarge) {
    return Unreadable("its header is damaged: no file can hold shape ",
                      ShapeToString(header.shape));
  }
  return OpenPacked(
      std::move(input), std::move(packing),
      {.rows = {header.shape.begin(), header.shape.end() - 1}, .length = header.shape.back()});
}

absl::StatusOr<std::string> EncodeNpyHeader(Dtype dtype, const std::vector<std::int64_t>& shape,
                                            std::size_t min_bytes) {
  const auto type = std::ranges::find(kTypes, dtype, &NpyType::dtype);
  if (type == kTypes.end()) {
    return absl::FailedPreconditionError(absl::StrCat("a .npy file cannot hold ", NameOf(dtype)));
  }
  std::string text = absl::StrCat("{'descr': '", type->bytes == 1 ? "|" : "<", type->code,
                                  "', 'fortran_order': False, 'shape': (",
                                  absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  // Spaces and a newline end the header at a multiple of 64 bytes.
  constexpr std::size_t kTextAt = kMagic.size() + 4;
  text.resize(RoundUpSize(std::max(min_bytes, kTextAt + text.size() + 1), 64) - kTextAt - 1, ' ');
  text += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size() % 256),
                                          static_cast<char>(text.size() / 256)};
  return absl::StrCat(kMagic, version_and_length, text);
}

}  // namespace spectrad::cli
