#include <array>
#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/formats/formats.h"
#include "client/cli/output/sink.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

// One .npy file that grows along its time axis.
//
// Rows lie one after another in the file, so with several, no part but the first has a known place
// before the end. Until then they wait in a second draft.
class GrowingArray {
 public:
  GrowingArray(std::unique_ptr<Draft> draft, bool timed)
      : draft_(std::move(draft)), timed_(timed) {}

  Draft* draft() const { return draft_.get(); }

  absl::Status Add(const Tensor& part) {
    const std::string_view bytes = ViewOf(part);
    ABSL_RETURN_IF_ERROR(shape_.empty()           ? Start(part)
                         : part.dtype() != dtype_ ? Widen()
                                                  : absl::OkStatus());
    if (timed_) times() += part.shape()[shape_.size() - 2];
    if (waiting_ == nullptr) return draft_->Append(bytes);
    part_bytes_.push_back(std::ssize(bytes));
    return waiting_->Append(bytes);
  }

  absl::Status Finish() {
    ABSL_ASSIGN_OR_RETURN(const std::string header, EncodeNpyHeader(dtype_, shape_, header_bytes_));
    ABSL_RETURN_IF_ERROR(draft_->WriteAt(0, header));
    std::int64_t from = 0;
    for (const std::int64_t bytes : part_bytes_) {
      ABSL_ASSIGN_OR_RETURN(const std::string part, waiting_->ReadAt(from, bytes));
      const std::int64_t row_bytes = ElementCount(shape_) / rows_ * BytesOf(dtype_);
      const std::int64_t piece = bytes / rows_;
      for (std::int64_t row = 0; row < rows_; ++row) {
        ABSL_RETURN_IF_ERROR(draft_->WriteAt(header_bytes_ + row * row_bytes + from / rows_,
                                             std::string_view(part).substr(row * piece, piece)));
      }
      from += bytes;
    }
    return absl::OkStatus();
  }

 private:
  std::int64_t& times() { return shape_[shape_.size() - 2]; }

  // Rewrites the float32 so far as float64, from the back.
  absl::Status Widen() {
    constexpr std::int64_t kAtOnce = 1 << 20;
    Draft& store = waiting_ != nullptr ? *waiting_ : *draft_;
    const std::int64_t base = waiting_ != nullptr ? 0 : header_bytes_;
    for (std::int64_t end = ElementCount(shape_); end > 0; end -= kAtOnce) {
      const std::int64_t count = std::min(end, kAtOnce);
      ABSL_ASSIGN_OR_RETURN(std::string bytes, store.ReadAt(base + 4 * (end - count), 4 * count));
      ABSL_ASSIGN_OR_RETURN(const Tensor narrow, Tensor::Create(dtype_, {count}, std::move(bytes)));
      const Tensor wide = Generate(Dtype::kFloat64, {count}, [&](std::int64_t i) -> double {
        return ElementAt<float>(narrow, i);
      });
      ABSL_RETURN_IF_ERROR(store.WriteAt(base + 8 * (end - count), ViewOf(wide)));
    }
    for (std::int64_t& bytes : part_bytes_) bytes *= 2;
    dtype_ = Dtype::kFloat64;
    return absl::OkStatus();
  }

  absl::Status Start(const Tensor& part) {
    dtype_ = part.dtype();
    shape_ = part.shape();
    if (timed_) times() = kTooLarge;  // The header must have room for any length.
    ABSL_ASSIGN_OR_RETURN(const std::string header, EncodeNpyHeader(dtype_, shape_));
    header_bytes_ = std::ssize(header);
    if (timed_) {
      times() = 0;
      rows_ = ElementCount(absl::MakeSpan(shape_).first(shape_.size() - 2));
    }
    if (rows_ > 1) {
      ABSL_ASSIGN_OR_RETURN(waiting_, Draft::Create(draft_->path()));
    }
    return draft_->Append(header);
  }

  std::unique_ptr<Draft> draft_;
  bool timed_;
  Dtype dtype_ = Dtype::kFloat64;
  std::vector<std::int64_t> shape_;
  std::int64_t header_bytes_ = 0;
  std::int64_t rows_ = 1;
  std::unique_ptr<Draft> waiting_;
  std::vector<std::int64_t> part_bytes_;
};

class NpySink : public Sink {
 public:
  NpySink(std::unique_ptr<Draft> draft, bool timed) : timed_(timed) {
    arrays_.emplace_back(std::move(draft), timed);
  }

  absl::Status Add(const Part& part) override {
    summary_.Add(part);
    const std::array tensors = {std::optional(part.values), part.indices, part.positions};
    for (std::size_t i = 0; i < tensors.size() && tensors[i]; ++i) {
      if (i == arrays_.size()) {
        std::filesystem::path path = arrays_[0].draft()->path();
        path.replace_extension(i == 1 ? ".indices.npy" : ".positions.npy");
        ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Draft> draft, Draft::Create(path));
        arrays_.emplace_back(std::move(draft), timed_);
      }
      ABSL_RETURN_IF_ERROR(arrays_[i].Add(tensors[i].value_or(part.values)));
    }
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    std::vector<Draft*> drafts;
    for (GrowingArray& array : arrays_) {
      ABSL_RETURN_IF_ERROR(array.Finish());
      drafts.push_back(array.draft());
    }
    return summary_.Publish(drafts);
  }

 private:
  bool timed_;
  std::vector<GrowingArray> arrays_;
  Summary summary_;
};

}  // namespace

std::unique_ptr<Sink> MakeNpySink(std::unique_ptr<Draft> draft, const Layout& layout) {
  return std::make_unique<NpySink>(std::move(draft), layout.time.has_value());
}

}  // namespace spectrad::cli
