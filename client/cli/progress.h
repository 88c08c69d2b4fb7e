#ifndef SPECTRAD_CLIENT_CLI_PROGRESS_H_
#define SPECTRAD_CLIENT_CLI_PROGRESS_H_

#include <cstdint>
#include <optional>

#include "absl/time/clock.h"

namespace spectrad::cli {

// A line on standard error that shows how far the work is, if that is a terminal.
class Progress {
 public:
  // `total` samples, if that is known.
  explicit Progress(std::optional<std::int64_t> total) : total_(total) {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { Clear(); }

  void Show(std::int64_t done);
  // Call it before printing anything else.
  void Clear();

 private:
  std::optional<std::int64_t> total_;
  absl::Time start_ = absl::Now();
  absl::Time last_shown_ = absl::InfinitePast();
  int width_shown_ = 0;
};

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_PROGRESS_H_
