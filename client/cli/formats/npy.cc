#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/packed.h"
#include "kernels/tensor/shape.h"
#include "re2/re2.h"

namespace spectrad::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxNpyAxes = 64;

struct Header {
  std::string descr;
  bool fortran_order = false;
  std::vector<std::int64_t> shape;
};

// Parses the one Python literal that a header may be:
// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
absl::StatusOr<Header> ParseHeader(std::string_view text) {
  static const RE2 kStructured(R"(descr['"]\s*:\s*\[)");
  static const RE2 kWhole(R"(\s*\{[^}]*\}\s*)");
  static const RE2 kDescr(R"(['"]descr['"]\s*:\s*['"]([^'"]*)['"])");
  static const RE2 kOrder(R"(['"]fortran_order['"]\s*:\s*(True|False))");
  // Python 2 marked long integers with an L.
  static const RE2 kShape(R"(['"]shape['"]\s*:\s*\(((?:\s*\d+L?\s*,)*\s*(?:\d+L?\s*)?)\))");
  if (RE2::PartialMatch(text, kStructured)) {
    return Unreadable("it holds a structured array: save one field of it");
  }
  Header header;
  std::string_view order;
  std::string_view shape;
  bool sound = RE2::FullMatch(text, kWhole) && RE2::PartialMatch(text, kDescr, &header.descr) &&
               RE2::PartialMatch(text, kOrder, &order) && RE2::PartialMatch(text, kShape, &shape);
  header.fortran_order = order == "True";
  for (const auto length : absl::StrSplit(shape, absl::ByAnyChar(",L"), absl::SkipWhitespace())) {
    sound &= absl::SimpleAtoi(length, &header.shape.emplace_back());
  }
  if (sound) return header;
  return Unreadable("its header is damaged: \"", absl::CHexEscape(text.substr(0, 80)), "\"");
}

// Sets `end` to the offset of the elements.
absl::StatusOr<Header> ReadHeader(Input& input, std::int64_t& end) {
  constexpr std::size_t kLengthAt = kMagic.size() + 2;
  constexpr std::uint32_t kMaxLength = 1 << 20;
  absl::Status cut_short = Unreadable("it is cut short inside its header");
  ABSL_ASSIGN_OR_RETURN(const std::string head, input.Peek(0, kLengthAt + 4));
  if (!IsNpy(head)) return Unreadable("it is not a .npy file");
  if (head.size() < kLengthAt + 4) return cut_short;
  const int version = static_cast<std::uint8_t>(head[kMagic.size()]);
  if (version < 1 || version > 3) {
    return Unreadable("it is in version ", version, " of the .npy format, but 1 to 3 can be read");
  }
  const std::size_t text_at = kLengthAt + (version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, &head[kLengthAt], text_at - kLengthAt);
  if (length > kMaxLength) return Unreadable("its header is damaged: it claims ", length, " bytes");
  ABSL_ASSIGN_OR_RETURN(const std::string text, input.Peek(text_at, length));
  if (text.size() < length) return cut_short;
  end = text_at + length;
  return ParseHeader(text);
}

absl::StatusOr<Encoding> ParseDescr(std::string_view descr) {
  static const RE2 kNumber("b1|[iu][1248]|f[248]|c8|c16");
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (RE2::FullMatch(code, kNumber)) {
    return Encoding{.kind = code[0] == 'i'                     ? Encoding::kSigned
                            : code[0] == 'u' || code[0] == 'b' ? Encoding::kUnsigned
                                                               : Encoding::kFloat,
                    .bytes = code == "c16"  ? 8
                             : code == "c8" ? 4
                                            : code[1] - '0',
                    .complex = code[0] == 'c',
                    .big_endian = descr.starts_with('>')};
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

NextExtent CheckNothingFollows(Input& input, std::int64_t end) {
  ABSL_ASSIGN_OR_RETURN(const std::int64_t more, input.Await(end, 1));
  if (more == 0) return std::nullopt;
  return Unreadable("from byte ", end, ", more bytes follow its array: save one array to a file");
}

// Whether time is the first of two axes, and not the last.
absl::StatusOr<bool> IsTimeFirst(const std::vector<std::int64_t>& shape, const Source& source,
                                 std::vector<std::string>& notes) {
  const int axes = std::ssize(shape);
  if (const std::optional<int> axis = source.time_axis) {
    if (*axis == -1 || *axis == axes - 1) return false;
    if (axes == 2 && (*axis == 0 || *axis == -2)) return true;
    return Misuse("--time-axis is ", *axis, ", but the shape is ", ShapeToString(shape),
                  ": time must be the last axis, or the first of two");
  }
  if (source.most_channels == 0 || axes != 2 || shape[1] == 0 ||
      shape[0] / (shape[1] == 1 ? 2 : 8) < shape[1]) {
    return false;
  }
  const bool first = shape[1] <= source.most_channels;
  notes.push_back(absl::StrCat("its shape, ", ShapeToString(shape), ", is taken as ",
                               first ? "[samples, channels]" : "[channels, samples]",
                               "; if it is not, give --time-axis ", first ? 1 : 0));
  return first;
}

}  // namespace

bool IsNpy(std::string_view head) { return head.starts_with(kMagic); }

OpenedReader OpenNpy(std::unique_ptr<Input> input, const Source& source) {
  Packing packing = {.encoding = {}, .full_scale = false, .next = CheckNothingFollows};
  ABSL_ASSIGN_OR_RETURN(const Header header, ReadHeader(*input, packing.first.offset));
  ABSL_ASSIGN_OR_RETURN(packing.encoding, ParseDescr(header.descr));
  if (header.shape.empty())
    return Unreadable("it holds a single number, not an array with an axis");
  if (header.shape.size() > kMaxNpyAxes) {
    return Unreadable("it has ", header.shape.size(), " axes, but NumPy allows ", kMaxNpyAxes);
  }
  const int element_bytes = packing.encoding.bytes * (packing.encoding.complex ? 2 : 1);
  packing.first.bytes = MultiplySizes(ElementCount(header.shape), element_bytes);
  if (packing.first.bytes == kTooLarge) {
    return Unreadable("its header is damaged: no file can hold shape ",
                      ShapeToString(header.shape));
  }
  Signal signal = {.rows = header.shape};
  ABSL_ASSIGN_OR_RETURN(const bool time_first, IsTimeFirst(header.shape, source, signal.notes));
  if (time_first) std::ranges::reverse(signal.rows);
  signal.length = signal.rows.back();
  signal.rows.pop_back();
  if (time_first && signal.rows[0] == 1) signal.rows.clear();
  packing.interleaved = header.fortran_order != time_first;
  return OpenPacked(std::move(input), std::move(packing), std::move(signal));
}

absl::StatusOr<std::string> EncodeNpyHeader(Dtype dtype, const std::vector<std::int64_t>& shape,
                                            std::size_t min_bytes) {
  if (dtype == Dtype::kBfloat16 || (IsComplex(dtype) && IsInteger(PartOf(dtype)))) {
    return Unreadable("a .npy file cannot hold ", NameOf(dtype));
  }
  // NumPy's letter for a type is the first of its name.
  std::string text =
      absl::StrCat("{'descr': '", BytesOf(dtype) == 1 ? "|" : "<", NameOf(dtype).substr(0, 1),
                   BytesOf(dtype), "', 'fortran_order': False, 'shape': (",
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
