#include "client/cli/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "absl/strings/str_format.h"

namespace spectrad::cli {

void Progress::Show(std::int64_t done) {
  constexpr int kBarWidth = 24;
  const absl::Time now = absl::Now();
  if (isatty(STDERR_FILENO) == 0 || now - last_shown_ < absl::Milliseconds(100)) return;
  last_shown_ = now;
  const double pace = done / std::max(absl::ToDoubleSeconds(now - start_), 1e-6);
  std::string line;
  if (total_) {
    const double share = 1.0 * done / *total_;
    line = absl::StrFormat("[%-*s] %3.0f%%  %.1f MS/s  %.0f s left", kBarWidth,
                           std::string(share * kBarWidth, '#'), 100 * share, pace / 1e6,
                           (*total_ - done) / pace);
  } else {
    line = absl::StrFormat("%.1f million samples  %.1f MS/s", done / 1e6, pace / 1e6);
  }
  width_shown_ = std::max<int>(width_shown_, line.size());
  absl::FPrintF(stderr, "\r%-*s", width_shown_, line);
}

void Progress::Clear() {
  if (width_shown_ > 0) absl::FPrintF(stderr, "\r%*s\r", width_shown_, "");
  width_shown_ = 0;
}

}  // namespace spectrad::cli
