#include "client/cli/output/sink.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/cli/formats/printable.h"
#include "client/cli/output/sinks.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {

std::string ExtensionOf(const std::string& path) {
  return absl::AsciiStrToLower(std::filesystem::path(path).extension().native());
}

absl::StatusOr<std::unique_ptr<Sink>> OpenSink(const std::string& path, const Layout& layout) {
  if (path.empty()) return MakeTerminalSink(layout);
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Draft> draft, Draft::Create(path));
  const std::string extension = ExtensionOf(path);
  if (extension == ".csv" || extension == ".json") {
    return MakeTableSink(std::move(draft), layout, extension == ".json");
  }
  if (extension == ".png" || extension == ".svg") {
    return MakePictureSink(std::move(draft), layout, extension == ".svg");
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
  if (!empty()) {
    shape_[shape.size() - 2] += shape[shape.size() - 2];
    return;
  }
  dtype_ = part.values.dtype();
  shape_ = shape;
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
