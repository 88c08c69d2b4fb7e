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
#include "client/cli/formats/block.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/packed.h"
#include "client/cli/formats/text/table.h"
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
  if (int bytes = 0; RE2::FullMatch(code, kNumber) && absl::SimpleAtoi(code.substr(1), &bytes)) {
    const bool complex = code[0] == 'c';
    const auto kind = static_cast<Encoding::Kind>(complex ? 'f' : code[0] == 'b' ? 'u' : code[0]);
    return Encoding{kind, complex ? bytes / 2 : bytes, complex, descr.starts_with('>')};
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

// Whether the axes after `axis` all have length 1, and so change nothing in the order of elements.
bool IsInnermost(absl::Span<const std::int64_t> shape, int axis) {
  return ElementCount(shape.subspan(axis + 1)) == 1;
}

// The axis that is time, counted from 0.
absl::StatusOr<int> FindTimeAxis(const std::vector<std::int64_t>& shape, const Source& source,
                                 std::vector<std::string>& notes) {
  const int last = std::ssize(shape) - 1;
  const auto can_be_time = [&](int axis) {
    return IsInnermost(shape, axis) || last - std::ranges::count(shape, 1) + (shape[axis] == 1) < 2;
  };
  if (const std::optional<int> given = source.time_axis) {
    const int axis = *given < 0 ? *given + last + 1 : *given;
    if (axis >= 0 && axis <= last && can_be_time(axis)) return axis;
    return Misuse("--time-axis is ", *given, ", but the shape is ", ShapeToString(shape),
                  ": time must be the last axis, or the first of two");
  }
  const int longest = std::ranges::max_element(shape) - shape.begin();
  const bool tall = shape[longest] / (shape[last] == 1 ? 2 : 8) >= shape[last];
  if (source.most_channels == 0 || ElementCount(shape) == 0 || !tall) return last;
  const int axis = can_be_time(longest) && shape[last] <= source.most_channels ? longest : last;
  const std::string reading =
      axis == 0 ? "[samples, channels]" : absl::StrCat("signals along axis ", axis);
  const std::string remedy = can_be_time(longest)
                                 ? absl::StrCat("give --time-axis ", axis == last ? longest : last)
                                 : "save it with time last";
  notes.push_back(absl::StrCat("its shape, ", ShapeToString(shape), ", is taken as ", reading,
                               "; if it is not, ", remedy));
  return axis;
}

// Applies the rules for a table's columns to the first samples of a real array, if it has a few
// long rows or `source` names some.
absl::Status FindChannels(const std::shared_ptr<Input>& input, Packing& packing,
                          const Source& source, bool sideways, Signal& signal) {
  constexpr std::int64_t kMostValues = 1 << 18;
  const std::int64_t rows = ElementCount(signal.rows);
  const bool named = !source.columns.empty() || (!source.time.empty() && source.time != "none");
  if (packing.encoding.complex || signal.rows.size() != 1 || rows < 2 || rows > kMostValues / 16) {
    return named ? Misuse("it is not a table of real numbers: leave out --columns and --time")
                 : absl::OkStatus();
  }
  if (!named && (rows > source.most_channels || signal.length < 8 * rows)) return absl::OkStatus();
  input->KeepFirst(packing.first.offset + kMostValues * packing.encoding.bytes);
  ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Reader> reader, OpenPacked(input, packing, signal));
  ABSL_ASSIGN_OR_RETURN(const Tensor head,
                        reader->Read(kMostValues / rows, absl::InfiniteFuture()));
  if (LengthOf(head) == 0) return absl::OkStatus();
  Table table = {.sideways = sideways, .array = true, .notes = std::move(signal.notes)};
  for (std::int64_t i = 0; i < LengthOf(head); ++i) table.lines.push_back(i + 1);
  for (std::int64_t row = 0, at = 0; row < rows; ++row) {
    Column& column = table.columns.emplace_back();
    column.number = row + 1;
    while (at < (row + 1) * LengthOf(head)) column.values.push_back(ValueAt(head, at++).real());
  }
  ABSL_RETURN_IF_ERROR(KeepChannels(table, source));
  signal.live = reader->signal().live;
  signal.rate = table.rate;
  signal.notes = std::move(table.notes);
  if (!named && std::ssize(table.columns) == rows) return absl::OkStatus();
  for (const Column& column : table.columns) packing.picks.push_back(column.number - 1);
  return absl::OkStatus();
}

}  // namespace

bool IsNpy(std::string_view head) { return head.starts_with(kMagic); }

OpenedReader OpenNpy(std::shared_ptr<Input> input, const Source& source) {
  Packing packing = {.encoding = {}, .full_scale = false, .next = CheckNothingFollows};
  ABSL_ASSIGN_OR_RETURN(const Header header, ReadHeader(*input, packing.first.offset));
  ABSL_ASSIGN_OR_RETURN(packing.encoding, ParseDescr(header.descr));
  if (header.shape.empty())
    return Unreadable("it holds a single number, not an array with an axis");
  if (header.shape.size() > kMaxNpyAxes) {
    return Unreadable("it has ", header.shape.size(), " axes, but NumPy allows ", kMaxNpyAxes);
  }
  packing.first.bytes = MultiplySizes(ElementCount(header.shape), packing.encoding.sample_bytes());
  if (packing.first.bytes == kTooLarge) {
    return Unreadable("its header is damaged: no file can hold shape ",
                      ShapeToString(header.shape));
  }
  Signal signal = {.rows = header.shape};
  ABSL_ASSIGN_OR_RETURN(const int axis, FindTimeAxis(header.shape, source, signal.notes));
  signal.length = header.shape[axis];
  signal.rows.erase(signal.rows.begin() + axis);
  const bool time_first = !IsInnermost(header.shape, axis);
  if (time_first) signal.rows = RowsFor(ElementCount(signal.rows));
  if (!time_first) signal.rows.resize(axis);
  packing.interleaved = header.fortran_order != time_first;
  ABSL_RETURN_IF_ERROR(FindChannels(input, packing, source, !time_first, signal));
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
