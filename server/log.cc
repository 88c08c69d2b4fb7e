#include "server/log.h"

#include <atomic>
#include <cstdint>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace spectrad {
namespace {

class LibraryLog final : public absl::LogSink {
 public:
  void Send(const absl::LogEntry& entry) override {
    constexpr int kLinesPerMinute = 10;
    constexpr int kLongestLine = 500;
    if (entry.log_severity() < absl::LogSeverity::kError) return;
    const std::int64_t minute = absl::ToUnixSeconds(entry.timestamp()) / 60;
    if (minute_.exchange(minute) != minute) lines_ = 0;
    if (++lines_ > kLinesPerMinute && entry.log_severity() != absl::LogSeverity::kFatal) return;
    Log(absl::StrCat(entry.source_basename(), ": ", entry.text_message().substr(0, kLongestLine)));
  }

 private:
  std::atomic<std::int64_t> minute_ = 0;
  std::atomic<std::int64_t> lines_ = 0;
};

}  // namespace

void CaptureLibraryLogs() {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  absl::AddLogSink(new LibraryLog);
}

}  // namespace spectrad
