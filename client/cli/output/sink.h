// Where a result goes: a file or the terminal. Errors are FAILED_PRECONDITION.

#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_SINK_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_SINK_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/formats/draft.h"
#include "client/cli/output/result.h"

namespace spectrad::cli {

// Takes a result in parts, in memory that does not grow with their number.
class Sink {
 public:
  virtual ~Sink() = default;

  // Without a time axis there is one part. With one, the parts differ only in their length on it,
  // and in that float64 may follow float32.
  virtual absl::Status Add(const Part& part) = 0;
  // On standard output, shows what has been added since the last call. For a file, does nothing.
  virtual absl::Status Report() { return absl::OkStatus(); }
  // After at least one part. A file appears only now, and a line on standard output says so.
  virtual absl::Status Finish() = 0;
};

// `path` ends in .npy, .csv, .json, .png, .svg or .wav, or is empty for standard output.
absl::StatusOr<std::unique_ptr<Sink>> OpenSink(const std::string& path, const Layout& layout);

// Writes to standard output at once.
absl::Status Print(std::string_view text);

// The rest is for the kinds of sink that OpenSink() picks from.

std::unique_ptr<Sink> MakeTerminalSink(const Layout& layout);
std::unique_ptr<Sink> MakeTableSink(std::unique_ptr<Draft> draft, const Layout& layout);

// The type and shape of the parts so far, and where they were computed.
class Summary {
 public:
  void Add(const Part& part);

  bool empty() const { return shape_.empty(); }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::string ToString() const;

  // Publishes all of `drafts` once all are on the disk, and says so.
  absl::Status Publish(const std::vector<Draft*>& drafts) const;

 private:
  Dtype dtype_ = Dtype::kFloat64;
  std::vector<std::int64_t> shape_;
  std::string device_;
};

// A sink that writes one file.
class FileSink : public Sink {
 public:
  FileSink(std::unique_ptr<Draft> draft, Layout layout)
      : draft_(std::move(draft)), layout_(std::move(layout)) {}
  absl::Status Finish() override { return summary_.Publish({draft_.get()}); }

 protected:
  std::unique_ptr<Draft> draft_;
  Layout layout_;
  Summary summary_;
};

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_SINK_H_
