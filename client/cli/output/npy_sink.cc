#include <array>
#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cli/formats/formats.h"
#include "client/cli/output/sink.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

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

std::unique_ptr<Sink> MakeNpySink(std::unique_ptr<Draft> draft) {
  return std::make_unique<NpySink>(std::move(draft));
}

}  // namespace spectrad::cli
