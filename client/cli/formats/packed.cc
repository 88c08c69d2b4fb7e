#include "client/cli/formats/packed.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/formats/block.h"
#include "kernels/tensor/shape.h"
#include "re2/re2.h"

namespace spectrad::cli {
namespace {

bool IsRadioInteger(const Encoding& encoding) {
  return encoding.complex && encoding.kind != Encoding::kFloat &&
         encoding.bytes <= (encoding.kind == Encoding::kSigned ? 2 : 1);
}

Dtype DtypeOf(const Packing& packing) {
  const auto [kind, bytes, complex, big_endian] = packing.encoding;
  if (IsRadioInteger(packing.encoding)) {
    if (kind == Encoding::kUnsigned) return Dtype::kComplexUint8;
    return bytes == 1 ? Dtype::kComplexInt8 : Dtype::kComplexInt16;
  }
  if (kind == Encoding::kFloat && bytes == 2) return Dtype::kFloat16;
  if (kind == Encoding::kFloat || packing.full_scale) {
    const Dtype real =
        bytes > (kind == Encoding::kFloat ? 4 : 3) ? Dtype::kFloat64 : Dtype::kFloat32;
    return complex ? ComplexFor(real) : real;
  }
  if (bytes == 1) return kind == Encoding::kSigned ? Dtype::kInt8 : Dtype::kUint8;
  const int needed = kind == Encoding::kSigned ? bytes : 2 * bytes;
  return needed == 2 ? Dtype::kInt16 : needed == 4 ? Dtype::kInt32 : Dtype::kInt64;
}

// Applies `convert` to each little-endian integer of kBytes, extended with zeros.
template <typename To, int kBytes>
std::string ConvertEach(const std::string& stored, auto convert) {
  const std::size_t count = stored.size() / kBytes;
  std::string converted(count * sizeof(To), '\0');
  for (std::size_t i = 0; i < count; ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &stored[i * kBytes], kBytes);
    const To number = convert(bits);
    std::memcpy(&converted[i * sizeof(To)], &number, sizeof(To));
  }
  return converted;
}

template <int kBytes = 1>
std::string ToFullScale(const std::string& stored, const Encoding& encoding) {
  if constexpr (kBytes < 8) {
    if (encoding.bytes != kBytes) return ToFullScale<kBytes + 1>(stored, encoding);
  }
  using Real = std::conditional_t<(kBytes > 3), double, float>;
  const std::uint64_t middle = encoding.kind == Encoding::kUnsigned ? std::uint64_t{1} << 63 : 0;
  return ConvertEach<Real, kBytes>(stored, [middle](std::uint64_t bits) {
    return static_cast<Real>(std::bit_cast<std::int64_t>(bits << (64 - 8 * kBytes) ^ middle)) *
           Real{0x1p-63};
  });
}

// From stored numbers to those of DtypeOf().
absl::StatusOr<std::string> DecodeNumbers(std::string stored, const Packing& packing) {
  const Encoding& encoding = packing.encoding;
  if (encoding.big_endian) {
    for (auto number = stored.begin(); number != stored.end(); number += encoding.bytes) {
      std::reverse(number, number + encoding.bytes);
    }
  }
  if (encoding.kind == Encoding::kFloat || IsRadioInteger(encoding)) return stored;
  if (packing.full_scale) return ToFullScale(stored, encoding);
  if (encoding.kind == Encoding::kSigned || encoding.bytes == 1) return stored;
  if (encoding.bytes == 2) return ConvertEach<std::int32_t, 2>(stored, std::identity());
  if (encoding.bytes == 4) return ConvertEach<std::int64_t, 4>(stored, std::identity());
  for (std::size_t at = 0; at < stored.size(); at += sizeof(std::uint64_t)) {
    std::uint64_t value = 0;
    std::memcpy(&value, &stored[at], sizeof(value));
    if (!std::in_range<std::int64_t>(value)) {
      return Unreadable("it holds the uint64 ", value, ", which int64 cannot: save it as float64");
    }
  }
  return stored;
}

class PackedReader : public Reader {
 public:
  PackedReader(std::shared_ptr<Input> input, Packing packing, Signal signal)
      : Reader(std::move(signal)),
        input_(std::move(input)),
        packing_(std::move(packing)),
        extent_(packing_.first),
        stored_rows_(signal_.rows),
        rows_(ElementCount(signal_.rows)),
        sample_bytes_(packing_.encoding.sample_bytes()),
        frame_bytes_(MultiplySizes(rows_, sample_bytes_)) {}

  absl::Status Start() {
    signal_.dtype = DtypeOf(packing_);
    if (IsRadioInteger(packing_.encoding)) {
      signal_.unit = packing_.encoding.kind == Encoding::kUnsigned ? 1 / 127.5
                     : packing_.encoding.bytes == 1                ? 0x1p-7
                                                                   : 0x1p-15;
    }
    if (!packing_.picks.empty()) signal_.rows = RowsFor(std::ssize(packing_.picks));
    if (rows_ <= 1) packing_.interleaved = rows_ == 1;
    if (!packing_.interleaved) {
      ABSL_RETURN_IF_ERROR(input_->Hold());
    }
    signal_.live |= !input_->size();
    if (signal_.live) return absl::OkStatus();
    std::int64_t length = 0;
    for (std::optional<Extent> extent = extent_; extent;) {
      ABSL_ASSIGN_OR_RETURN(const std::int64_t samples, CountSamples(*extent, length));
      length += samples;
      ABSL_ASSIGN_OR_RETURN(extent, After(*extent));
    }
    if (!signal_.length && length == 0) return Unreadable("it holds no samples");
    if (!signal_.length) signal_.length = length;
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Read(std::int64_t count, absl::Time deadline) override {
    std::string stored;
    ABSL_ASSIGN_OR_RETURN(count, Advance(count, deadline, &stored));
    ABSL_ASSIGN_OR_RETURN(std::string numbers, DecodeNumbers(std::move(stored), packing_));
    if (packing_.interleaved) {
      numbers = Deinterleave(std::move(numbers), stored_rows_, BytesOf(signal_.dtype));
    }
    const std::int64_t row_bytes = count * BytesOf(signal_.dtype);
    std::string picked;
    for (const std::int64_t row : packing_.picks)
      picked.append(numbers, row * row_bytes, row_bytes);
    return BlockOf(count, std::move(packing_.picks.empty() ? numbers : picked));
  }

  absl::StatusOr<std::int64_t> Skip(std::int64_t count) override {
    return signal_.live ? Reader::Skip(count) : Advance(count, absl::InfiniteFuture(), nullptr);
  }

 private:
  NextExtent After(const Extent& extent) const {
    if (!packing_.next || !extent.bytes) return std::nullopt;
    return packing_.next(*input_, extent.offset + *extent.bytes);
  }

  // `earlier` samples come before those of `extent`.
  absl::StatusOr<std::int64_t> CountSamples(const Extent& extent, std::int64_t earlier) const {
    if (input_->size()) {
      ABSL_RETURN_IF_ERROR(CheckPromise(*input_, extent));
    }
    std::int64_t bytes = extent.bytes.value_or(input_->size().value_or(0) - extent.offset);
    if (bytes <= 0) return 0;
    if (packing_.padded && !extent.bytes && bytes % 2 == 0 && bytes % frame_bytes_ == 1) --bytes;
    if (bytes % frame_bytes_ == 0) return bytes / frame_bytes_;
    return Unreadable("it ends in the middle of sample ", earlier + bytes / frame_bytes_, ": ",
                      bytes, " bytes are not a multiple of ", frame_bytes_,
                      ", so it is cut short or in another format");
  }

  // Moves over up to `count` samples, adds them to any `stored`, and returns how many there were.
  absl::StatusOr<std::int64_t> Advance(std::int64_t count, absl::Time deadline,
                                       std::string* stored) {
    if (!signal_.live) count = std::min(count, signal_.length.value_or(0) - done_);
    const std::int64_t before = done_;
    ABSL_RETURN_IF_ERROR(packing_.interleaved ? AdvanceInExtents(count, deadline, stored)
                                              : AdvanceInRows(count, stored));
    if (!signal_.live) ended_ = done_ == signal_.length;
    return done_ - before;
  }

  absl::Status AdvanceInRows(std::int64_t count, std::string* stored) {
    const std::int64_t length = signal_.length.value_or(0);
    const std::int64_t pieces = count == length ? 1 : rows_;
    for (std::int64_t row = 0; row < pieces && count > 0 && stored != nullptr; ++row) {
      ABSL_RETURN_IF_ERROR(Append(extent_.offset + (row * length + done_) * sample_bytes_,
                                  count * frame_bytes_ / pieces, *stored));
    }
    done_ += count;
    return absl::OkStatus();
  }

  absl::Status AdvanceInExtents(std::int64_t count, absl::Time deadline, std::string* stored) {
    while (!ended_ && (count > 0 || extent_.bytes == used_)) {
      if (extent_.bytes == used_) {
        const NextExtent next = After(extent_);
        if (!next.ok() || !*next) End(next.status());
        extent_ = next.value_or(std::nullopt).value_or(Extent());
        used_ = 0;
        continue;
      }
      const std::int64_t from = extent_.offset + used_;
      const std::int64_t wanted =
          std::min(MultiplySizes(count, frame_bytes_), extent_.bytes.value_or(kTooLarge) - used_);
      ABSL_ASSIGN_OR_RETURN(const std::int64_t there, input_->Await(from, wanted, deadline));
      const std::int64_t samples = there / frame_bytes_;
      if (stored != nullptr) {
        ABSL_RETURN_IF_ERROR(Append(from, samples * frame_bytes_, *stored));
      }
      used_ += samples * frame_bytes_;
      done_ += samples;
      count -= samples;
      if (there < wanted && !input_->size()) break;  // The deadline has passed.
      if (samples * frame_bytes_ < wanted) {
        End(CountSamples(extent_, done_ - used_ / frame_bytes_).status());
      }
    }
    return absl::OkStatus();
  }

  absl::Status Append(std::int64_t from, std::int64_t count, std::string& stored) {
    ABSL_ASSIGN_OR_RETURN(std::string piece, input_->Take(from, count));
    stored = stored.empty() ? std::move(piece) : std::move(stored) + piece;
    return absl::OkStatus();
  }

  void End(const absl::Status& fault) {
    ended_ = true;
    if (input_->stopped()) return;
    fault_ = fault;
    if (done_ == 0 && !signal_.length) fault_.Update(Unreadable("it holds no samples"));
  }

  std::shared_ptr<Input> input_;
  Packing packing_;
  Extent extent_;
  // The bytes of `extent_` that have been read.
  std::int64_t used_ = 0;
  std::vector<std::int64_t> stored_rows_;
  std::int64_t rows_;
  std::int64_t sample_bytes_;
  std::int64_t frame_bytes_;
  std::int64_t done_ = 0;
};

}  // namespace

OpenedReader OpenPacked(std::shared_ptr<Input> input, Packing packing, Signal signal) {
  auto reader =
      std::make_unique<PackedReader>(std::move(input), std::move(packing), std::move(signal));
  ABSL_RETURN_IF_ERROR(reader->Start());
  return reader;
}

absl::Status CheckPromise(const Input& input, const Extent& extent) {
  const std::int64_t there = std::max<std::int64_t>(0, input.size().value_or(0) - extent.offset);
  if (there >= extent.bytes.value_or(0)) return absl::OkStatus();
  return Unreadable("it is cut short: its header promises ", extent.bytes.value_or(0),
                    " bytes of samples, but ", there, " follow");
}

std::optional<Encoding> ParseDatatype(std::string_view name) {
  static const RE2 kDatatype("[rc](?:[iu]8(?:_[lb]e)?|(?:[iu]16|[iuf]32|f64)_[lb]e)");
  if (!RE2::FullMatch(name, kDatatype)) return std::nullopt;
  return Encoding{.kind = static_cast<Encoding::Kind>(name[1]),
                  .bytes = name[2] == '8' ? 1 : (10 * (name[2] - '0') + name[3] - '0') / 8,
                  .complex = name[0] == 'c',
                  .big_endian = name.ends_with("_be")};
}

}  // namespace spectrad::cli
