#include "client/cli/output/sink.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/printable.h"
#include "client/cli/output/plot/chart.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

class PictureSink : public FileSink {
 public:
  using FileSink::FileSink;

  absl::Status Add(const Part& part) override {
    summary_.Add(part);
    chart_.Add(part);
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    const auto encode = ExtensionOf(draft_->path()) == "svg" ? EncodeSvg : EncodePng;
    ABSL_RETURN_IF_ERROR(draft_->Append(encode(DrawFigure(chart_))));
    return FileSink::Finish();
  }

 private:
  Chart chart_{layout_};
};

// Each row is a channel of float32, which does not clip. A complex row is two: I and Q.
class WavSink : public FileSink {
 public:
  using FileSink::FileSink;

  absl::Status Add(const Part& part) override {
    const Tensor& values = part.values;
    const std::int64_t parts = IsComplex(values.dtype()) ? 2 : 1;
    const std::int64_t count = parts * ElementCount(values.shape());
    const std::int64_t channels = count == 0 ? 0 : count / LengthOf(values);
    if (channels == 0 || channels >= 1 << 14 || count >= 1e9) {
      return Misuse("a WAV cannot hold shape ", ShapeToString(values.shape()), ": use .npy");
    }
    double peak = 0;
    const Tensor frames = Generate(Dtype::kFloat32, {count}, [&](std::int64_t i) {
      const auto sample = ValueAt(values, i % channels / parts * LengthOf(values) + i / channels);
      const double value = i % parts == 0 ? sample.real() : sample.imag();
      peak = std::max(peak, std::abs(value));
      return static_cast<float>(value);
    });
    if (peak != 0 && !std::isnormal(static_cast<float>(peak))) {
      return Misuse("the float32 of a WAV cannot hold samples of size ", peak, ": use .npy");
    }
    summary_.Add(part);
    ABSL_RETURN_IF_ERROR(
        draft_->Append(EncodeWavHeader(channels, layout_.rate.value_or(1), 4 * count, parts == 2)));
    return draft_->Append(ViewOf(frames));
  }
};

// One .npy file, whose parts are appended as they come.
class GrowingArray {
 public:
  explicit GrowingArray(std::unique_ptr<Draft> draft) : draft_(std::move(draft)) {}

  Draft* draft() const { return draft_.get(); }

  absl::Status Add(const Tensor& part) {
    if (parts_.empty()) {
      ABSL_ASSIGN_OR_RETURN(const std::string header, EncodeNpyHeader(part.dtype(), part.shape()));
      header_bytes_ = std::ssize(header) + 64;  // With room for a longer axis of time.
      ABSL_RETURN_IF_ERROR(draft_->Append(std::string(header_bytes_, ' ')));
    }
    parts_.emplace_back(part.dtype(), ElementCount(part.shape()));
    return draft_->Append(ViewOf(part));
  }

  // `shape` is that of all the parts together.
  absl::Status Finish(const std::vector<std::int64_t>& shape) {
    const Dtype dtype = parts_.back().first;
    const std::int64_t rows =
        parts_.size() > 1 ? ElementCount(absl::MakeSpan(shape).first(shape.size() - 2)) : 1;
    if (rows > 1 || parts_[0].first != dtype) {
      ABSL_RETURN_IF_ERROR(Rearrange(dtype, rows, ElementCount(shape) / rows));
    }
    ABSL_ASSIGN_OR_RETURN(const std::string header, EncodeNpyHeader(dtype, shape, header_bytes_));
    return draft_->WriteAt(0, header);
  }

 private:
  // Copies the parts to a new draft, in which each row is whole and all elements are `dtype`.
  absl::Status Rearrange(Dtype dtype, std::int64_t rows, std::int64_t row_elements) {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Draft> arranged, Draft::Create(draft_->path()));
    std::int64_t from = header_bytes_;
    std::int64_t to = header_bytes_;
    for (const auto& [stored, count] : parts_) {
      ABSL_ASSIGN_OR_RETURN(std::string bytes, draft_->ReadAt(from, count * BytesOf(stored)));
      ABSL_ASSIGN_OR_RETURN(Tensor part, Tensor::Create(stored, {count}, std::move(bytes)));
      const auto widen = [&](std::int64_t i) -> double { return ElementAt<float>(part, i); };
      if (stored != dtype) part = Generate(dtype, {count}, widen);
      const std::int64_t piece = count / rows * BytesOf(dtype);
      for (std::int64_t row = 0; row < rows; ++row) {
        ABSL_RETURN_IF_ERROR(arranged->WriteAt(to + row * row_elements * BytesOf(dtype),
                                               ViewOf(part).substr(row * piece, piece)));
      }
      from += count * BytesOf(stored);
      to += piece;
    }
    draft_ = std::move(arranged);
    return absl::OkStatus();
  }

  std::unique_ptr<Draft> draft_;
  std::int64_t header_bytes_ = 0;
  // The type and the number of elements of each.
  std::vector<std::pair<Dtype, std::int64_t>> parts_;
};

// Indices and positions go beside the draft, to NAME.indices.npy and NAME.positions.npy.
class NpySink : public Sink {
 public:
  explicit NpySink(std::unique_ptr<Draft> draft) { arrays_.emplace_back(std::move(draft)); }

  absl::Status Add(const Part& part) override {
    summary_.Add(part);
    const std::array tensors = {std::optional(part.values), part.indices, part.positions};
    for (std::size_t i = 0; i < tensors.size() && tensors[i]; ++i) {
      if (i == arrays_.size()) {
        std::filesystem::path path = arrays_[0].draft()->path();
        path.replace_extension(i == 1 ? ".indices.npy" : ".positions.npy");
        ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Draft> draft, Draft::Create(path));
        arrays_.emplace_back(std::move(draft));
      }
      ABSL_RETURN_IF_ERROR(arrays_[i].Add(tensors[i].value_or(part.values)));
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    std::vector<Draft*> drafts;
    for (GrowingArray& array : arrays_) {
      ABSL_RETURN_IF_ERROR(array.Finish(summary_.shape()));
      drafts.push_back(array.draft());
    }
    return summary_.Publish(drafts);
  }

 private:
  std::vector<GrowingArray> arrays_;
  Summary summary_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Sink>> OpenSink(const std::string& path, const Layout& layout) {
  if (path.empty()) return MakeTerminalSink(layout);
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Draft> draft, Draft::Create(path));
  const std::string extension = ExtensionOf(path);
  if (extension == "csv" || extension == "json") return MakeTableSink(std::move(draft), layout);
  if (extension == "png" || extension == "svg")
    return std::make_unique<PictureSink>(std::move(draft), layout);
  if (extension == "wav") {
    const double rate = layout.rate.value_or(0);
    if (rate >= 1 && rate < 0x1p32 && rate == std::floor(rate))
      return std::make_unique<WavSink>(std::move(draft), layout);
    return Misuse("a WAV needs a rate in whole hertz, below 2^32: give --rate");
  }
  return std::make_unique<NpySink>(std::move(draft));
}

absl::Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return absl::FailedPreconditionError(absl::StrCat("standard output: ", std::strerror(errno)));
  }
  return absl::OkStatus();
}

void Summary::Add(const Part& part) {
  const std::vector<std::int64_t>& shape = part.values.shape();
  const std::int64_t earlier = empty() ? 0 : shape_[shape.size() - 2];
  dtype_ = part.values.dtype();
  shape_ = shape;
  if (earlier > 0) shape_[shape.size() - 2] += earlier;
  device_ = part.device;
}

std::string Summary::ToString() const {
  return absl::StrCat(NameOf(dtype_), " ", ShapeToString(shape_), ", computed on ",
                      Printable(device_));
}

absl::Status Summary::Publish(const std::vector<Draft*>& drafts) const {
  std::string names;
  for (Draft* draft : drafts) {
    ABSL_RETURN_IF_ERROR(draft->Sync());
    if (!names.empty()) names += draft == drafts.back() ? " and " : ", ";
    names += Printable(draft->path());
  }
  for (Draft* draft : drafts) ABSL_RETURN_IF_ERROR(draft->Publish());
  return Print(absl::StrCat(ToString(), ", saved to ", names, "\n"));
}

}  // namespace spectrad::cli
