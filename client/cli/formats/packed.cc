#include "client/cli/formats/packed.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "kernels/tensor/element.h"
#include "kernels/tensor/shape.h"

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
  PackedReader(std::unique_ptr<Input> input, Packing packing, Signal signal)
      : Reader(std::move(signal)),
        input_(std::move(input)),
        packing_(std::move(packing)),
        rows_(ElementCount(signal_.rows)),
        sample_bytes_(packing_.encoding.bytes * (packing_.encoding.complex ? 2 : 1)),
        frame_bytes_(MultiplySizes(rows_, sample_bytes_)) {}

  absl::Status Start() {
    signal_.dtype = DtypeOf(packing_);
    if (IsRadioInteger(packing_.encoding)) {
      signal_.unit = packing_.encoding.kind == Encoding::kUnsigned ? 1 / 127.5
                     : packing_.encoding.bytes == 1                ? 0x1p-7
                                                                   : 0x1p-15;
    }
    if (!packing_.sha512.empty()) {
      digest_.reset(EVP_MD_CTX_new());
      if (!digest_ || EVP_DigestInit(digest_.get(), EVP_sha512()) != 1) return CannotDigest();
      ABSL_RETURN_IF_ERROR(
          Digest(packing_.offset - packing_.summed_before, packing_.summed_before));
    }
    if (rows_ <= 1) packing_.interleaved = true;
    if (!packing_.interleaved) {
      ABSL_RETURN_IF_ERROR(input_->Hold());
    }
    const std::optional<std::int64_t> size = input_->size();
    signal_.live = !size;
    if (size) {
      ABSL_RETURN_IF_ERROR(CheckSize(*size));
      if (!packing_.bytes) packing_.bytes = *size - packing_.offset;
    }
    if (packing_.bytes && !signal_.length) {
      ABSL_RETURN_IF_ERROR(CheckWhole(*packing_.bytes));
      signal_.length = *packing_.bytes / frame_bytes_;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensor> Read(std::int64_t count, absl::Time deadline) override {
    if (signal_.length) count = std::min(count, *signal_.length - done_);
    std::string stored;
    bool dry = false;
    if (frame_bytes_ != 0 && count != 0 && packing_.interleaved) {
      const std::int64_t from = packing_.offset + done_ * frame_bytes_;
      const std::int64_t wanted = MultiplySizes(count, frame_bytes_);
      ABSL_ASSIGN_OR_RETURN(const std::int64_t there, input_->Await(from, wanted, deadline));
      dry = there < wanted && input_->size();
      count = there / frame_bytes_;
      ABSL_ASSIGN_OR_RETURN(stored, input_->Take(from, count * frame_bytes_));
    } else if (frame_bytes_ != 0 && count != 0) {
      ABSL_ASSIGN_OR_RETURN(stored, ReadRows(count));
    }
    if (digest_ && EVP_DigestUpdate(digest_.get(), stored.data(), stored.size()) != 1) {
      return CannotDigest();
    }
    done_ += count;
    if (!ended_ && (dry || done_ == signal_.length)) {
      ended_ = true;
      if (!input_->stopped()) {
        ABSL_RETURN_IF_ERROR(CheckEnd());
      }
    }
    ABSL_ASSIGN_OR_RETURN(std::string numbers, DecodeNumbers(std::move(stored), packing_));
    if (packing_.interleaved) {
      numbers = Deinterleave(std::move(numbers), signal_.rows, BytesOf(signal_.dtype));
    }
    return BlockOf(count, std::move(numbers));
  }

 private:
  struct FreeDigest {
    void operator()(EVP_MD_CTX* digest) const { EVP_MD_CTX_free(digest); }
  };

  static absl::Status CannotDigest() { return Unreadable("its SHA-512 cannot be computed"); }

  absl::Status Digest(std::int64_t from, std::int64_t count) {
    constexpr std::int64_t kBytesAtOnce = 1 << 20;
    for (std::int64_t done = 0; done < count; done += kBytesAtOnce) {
      ABSL_ASSIGN_OR_RETURN(const std::string bytes,
                            input_->Peek(from + done, std::min(kBytesAtOnce, count - done)));
      if (bytes.empty()) break;
      if (EVP_DigestUpdate(digest_.get(), bytes.data(), bytes.size()) != 1) return CannotDigest();
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::string> ReadRows(std::int64_t count) {
    const std::int64_t length = signal_.length.value_or(0);
    if (count == length) return input_->Peek(packing_.offset, count * frame_bytes_);
    std::string stored;
    stored.reserve(count * frame_bytes_);
    for (std::int64_t row = 0; row < rows_; ++row) {
      const std::int64_t from = packing_.offset + (row * length + done_) * sample_bytes_;
      ABSL_ASSIGN_OR_RETURN(const std::string piece, input_->Peek(from, count * sample_bytes_));
      stored += piece;
    }
    return stored;
  }

  absl::Status CheckWhole(std::int64_t bytes) const {
    if (bytes <= 0) return Unreadable("it holds no samples");
    if (bytes % frame_bytes_ == 0) return absl::OkStatus();
    return Unreadable("it ends in the middle of sample ", bytes / frame_bytes_, ": ", bytes,
                      " bytes are not a multiple of ", frame_bytes_,
                      ", so it is cut short or in another format");
  }

  absl::Status CheckSize(std::int64_t size) {
    return packing_.bytes ? CheckPromise(*input_, packing_) : CheckWhole(size - packing_.offset);
  }

  absl::Status CheckRest() {
    if (!packing_.check_rest || !packing_.bytes) return absl::OkStatus();
    return packing_.check_rest(*input_, packing_.offset + *packing_.bytes);
  }

  absl::Status CheckEnd() {
    if (signal_.live) {
      const std::optional<std::int64_t> size = input_->size();
      ABSL_RETURN_IF_ERROR(size ? CheckSize(*size) : CheckRest());
    }
    if (!digest_) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(Digest(packing_.offset + done_ * frame_bytes_, packing_.summed_after));
    std::string sum(64, '\0');
    if (EVP_DigestFinal(digest_.get(), reinterpret_cast<unsigned char*>(sum.data()), nullptr) !=
        1) {
      return CannotDigest();
    }
    if (absl::EqualsIgnoreCase(absl::BytesToHexString(sum), packing_.sha512)) {
      return absl::OkStatus();
    }
    return Unreadable(
        "its samples do not match core:sha512, so they are damaged or were edited; remove that "
        "field to read them anyway");
  }

  std::unique_ptr<Input> input_;
  Packing packing_;
  std::int64_t rows_;
  std::int64_t sample_bytes_;
  std::int64_t frame_bytes_;
  std::int64_t done_ = 0;
  std::unique_ptr<EVP_MD_CTX, FreeDigest> digest_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Reader>> OpenPacked(std::unique_ptr<Input> input, Packing packing,
                                                   Signal signal) {
  auto reader =
      std::make_unique<PackedReader>(std::move(input), std::move(packing), std::move(signal));
  ABSL_RETURN_IF_ERROR(reader->Start());
  return reader;
}

absl::Status CheckPromise(Input& input, const Packing& packing) {
  if (!packing.bytes) return absl::OkStatus();
  const std::int64_t there = std::max<std::int64_t>(0, input.size().value_or(0) - packing.offset);
  if (there < *packing.bytes) {
    return Unreadable("it is cut short: its header promises ", *packing.bytes,
                      " bytes of samples, but ", there, " follow");
  }
  if (!packing.check_rest) return absl::OkStatus();
  return packing.check_rest(input, packing.offset + *packing.bytes);
}

std::string Deinterleave(std::string frames, const std::vector<std::int64_t>& rows,
                         std::int64_t element_bytes) {
  const std::int64_t count = ElementCount(rows);
  if (count <= 1 || frames.empty()) return frames;
  const std::int64_t length = std::ssize(frames) / element_bytes / count;
  std::string result(frames.size(), '\0');
  for (std::int64_t stored = 0; stored < count; ++stored) {
    std::int64_t row = 0;
    for (std::int64_t rest = stored; const std::int64_t size : rows) {
      row = row * size + rest % size;
      rest /= size;
    }
    for (std::int64_t i = 0; i < length; ++i) {
      std::memcpy(&result[(row * length + i) * element_bytes],
                  &frames[(i * count + stored) * element_bytes], element_bytes);
    }
  }
  return result;
}

}  // namespace spectrad::cli
