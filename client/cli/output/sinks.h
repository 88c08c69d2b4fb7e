// The kinds of sink that OpenSink() picks from, and what they share.

#ifndef SPECTRAD_CLIENT_CLI_OUTPUT_SINKS_H_
#define SPECTRAD_CLIENT_CLI_OUTPUT_SINKS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "client/cli/formats/draft.h"
#include "client/cli/output/sink.h"

namespace spectrad::cli {

std::unique_ptr<Sink> MakeTerminalSink(const Layout& layout);
// Indices and positions go beside the draft, to NAME.indices.npy and NAME.positions.npy.
std::unique_ptr<Sink> MakeNpySink(std::unique_ptr<Draft> draft, const Layout& layout);
std::unique_ptr<Sink> MakeTableSink(std::unique_ptr<Draft> draft, const Layout& layout, bool json);
std::unique_ptr<Sink> MakePictureSink(std::unique_ptr<Draft> draft, const Layout& layout, bool svg);

// The type and shape of the parts so far, and where they were computed.
class Summary {
 public:
  void Add(const Part& part);

  bool empty() const { return shape_.empty(); }
  std::string ToString() const;

  // Publishes all of `drafts` once all are on the disk, and says so.
  absl::Status Publish(const std::vector<Draft*>& drafts) const;

 private:
  Dtype dtype_ = Dtype::kFloat64;
  std::vector<std::int64_t> shape_;
  std::string device_;
};

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_OUTPUT_SINKS_H_
