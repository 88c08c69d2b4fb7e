#include "client/cli/output/sink.h"

#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "client/cli/formats/formats.h"
#include "client/cli/formats/printable.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {

absl::StatusOr<std::unique_ptr<Sink>> OpenSink(const std::string& path, const Layout& layout) {
  if (path.empty()) return MakeTerminalSink(layout);
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Draft> draft, Draft::Create(path));
  const std::string extension = ExtensionOf(path);
  if (extension == "csv" || extension == "json") return MakeTableSink(std::move(draft), layout);
  if (extension == "png" || extension == "svg") return MakePictureSink(std::move(draft), layout);
  if (extension == "wav") {
    const double rate = layout.rate.value_or(0);
    if (rate >= 1 && rate < 0x1p32 && rate == std::floor(rate))
      return MakeWavSink(std::move(draft), layout);
    return Misuse("a WAV needs a rate in whole hertz, below 2^32: give --rate");
  }
  return MakeNpySink(std::move(draft), layout);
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
