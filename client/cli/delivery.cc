#include "client/cli/delivery.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/formats/draft.h"
#include "client/cli/formats/npy.h"
#include "kernels/tensor/shape.h"

namespace spectrad::cli {
namespace {

std::string_view PayloadOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()};
}

// Returns the files' names, as in "a.npy and a.indices.npy".
absl::StatusOr<std::string> Save(const Client::Result& result, const std::string& path) {
  struct Part {
    std::string path;
    Tensor tensor;
    std::string header = {};
  };
  const auto beside = [&](const char* extension) -> std::string {
    return std::filesystem::path(path).replace_extension(extension);
  };
  std::vector<Part> parts = {{path, result.output}};
  if (result.indices) parts.push_back({beside(".indices.npy"), *result.indices});
  if (result.positions) parts.push_back({beside(".positions.npy"), *result.positions});

  std::vector<std::unique_ptr<Draft>> files;
  std::string names;
  for (Part& part : parts) {
    ABSL_ASSIGN_OR_RETURN(part.header, EncodeNpyHeader(part.tensor.dtype(), part.tensor.shape()));
    ABSL_ASSIGN_OR_RETURN(files.emplace_back(), Draft::Create(part.path));
    ABSL_RETURN_IF_ERROR(files.back()->Append(part.header));
    ABSL_RETURN_IF_ERROR(files.back()->Append(PayloadOf(part.tensor)));
    ABSL_RETURN_IF_ERROR(files.back()->Sync());
    if (!names.empty()) names += files.size() == parts.size() ? " and " : ", ";
    names += part.path;
  }
  for (const auto& file : files) ABSL_RETURN_IF_ERROR(file->Publish());
  return names;
}

}  // namespace

ExitCode Fail(ExitCode code, std::string_view message) {
  absl::FPrintF(stderr, "spectra: %s\n", message);
  return code;
}

ExitCode FailCall(const absl::Status& status) {
  if (absl::IsUnauthenticated(status)) {
    return Fail(kServerError,
                absl::StrCat(status.message(), "; see --token_file and SPECTRAD_TOKEN"));
  }
  return Fail(absl::IsInvalidArgument(status) ? kUsageError : kServerError, status.message());
}

ExitCode Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return Fail(kFileError, absl::StrCat("standard output: ", std::strerror(errno)));
  }
  return kSuccess;
}

ExitCode Deliver(const absl::StatusOr<Client::Result>& answer, const std::string& path,
                 const TableLayout& layout) {
  if (!answer.ok()) return FailCall(answer.status());
  const Client::Result& result = *answer;
  const Tensor& output = result.output;
  const std::string summary =
      absl::StrCat(NameOf(output.dtype()), " ", ShapeToString(output.shape()), ", computed on ",
                   result.execution.device());
  if (!path.empty()) {
    const absl::StatusOr<std::string> names = Save(result, path);
    if (!names.ok()) return Fail(kFileError, names.status().message());
    return Print(absl::StrCat(summary, ", saved to ", *names, "\n"));
  }
  const int rank = std::ssize(output.shape());
  const int first_axis = layout.row_scale ? layout.axis - 1 : layout.axis;
  if (first_axis < -rank || layout.axis >= rank) {
    return Fail(kServerError, absl::StrCat("the result has no axis ", first_axis, ": ", summary));
  }
  return Print(
      absl::StrCat(summary, "\n", FormatTable(output, result.indices, result.positions, layout)));
}

}  // namespace spectrad::cli
