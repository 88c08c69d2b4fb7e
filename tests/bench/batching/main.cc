// Keeps 256 FFTs of complex64[1024] in flight on a device, without gRPC. Prints one JSON object for
// each trial.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <iostream>
#include <latch>
#include <limits>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "server/batching/batcher.h"
#include "server/devices.h"
#include "server/grpc/burst.h"
#include "tests/bench/batching/lending_backend.h"
#include "tests/bench/batching/tone_request.h"
#include "tests/kernels/steps.h"

ABSL_FLAG(std::string, device, "auto", "as spectrad's --device");
ABSL_FLAG(std::vector<std::string>, trials, {"auto"},
          "each is auto (the batcher as spectrad has it), batcher:N (the batcher held to batches "
          "of N) or lanes:N (lanes that loop over batches of N, with no queue)");
ABSL_FLAG(double, seconds, 0.25, "time to measure each trial for");

namespace spectrad {
namespace {

constexpr int kInFlight = 256;
constexpr int kCallers = 8;

using Requests = std::deque<ToneRequest>;

// What the trials share.
struct Rig {
  Backend& backend;
  const std::vector<std::unique_ptr<Lane>>& lanes;
  PlanCache& plans;
  std::shared_ptr<const Program> program;
};

struct Counts {
  double seconds = 0;
  double answers = 0;
  double batches = 0;
};

// Waits until the requests, which others keep running, are warm, and then counts their answers.
Counts Watch(const Requests& requests, double seconds) {
  const auto count = [&] {
    Counts counts = {std::chrono::duration<double>(Clock::now().time_since_epoch()).count()};
    for (const ToneRequest& request : requests) {
      counts.answers += request.answers();
      counts.batches += request.batches();
    }
    return counts;
  };
  const auto after = [&](double wait, double answers) {
    std::this_thread::sleep_for(std::chrono::duration<double>(wait));
    while (count().answers <= answers) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return count();
  };
  const Counts first = after(seconds / 4, kInFlight);
  const Counts last = after(seconds, first.answers);
  return {last.seconds - first.seconds, last.answers - first.answers, last.batches - first.batches};
}

// Each answer submits its request again. As in the server, answers are given within a burst, which
// then passes its new jobs to the batcher together.
class BatcherLoop {
 public:
  BatcherLoop(std::unique_ptr<Batcher> batcher, const Rig& rig, Requests& requests)
      : rig_(rig), batcher_(std::move(batcher)) {
    for (int i = 0; i < kInFlight; ++i) Submit(requests[i], i % kCallers);
  }

  ~BatcherLoop() {
    stopping_ = true;
    stopped_.wait();
  }

 private:
  void Submit(ToneRequest& request, std::uint64_t caller) {
    Job job = {.program = rig_.program,
               .inputs = {&request},
               .outputs = {&request},
               .caller = {.id = caller},
               .done = [this, &request, caller](const Outcome& outcome) {
                 request.Answered(outcome.status, outcome.batch_jobs);
                 stopping_ ? stopped_.count_down() : Submit(request, caller);
               }};
    Burst::AddJob(*batcher_, std::move(job));
  }

  const Rig& rig_;
  std::atomic<bool> stopping_ = false;
  std::latch stopped_{kInFlight};
  const std::unique_ptr<Batcher> batcher_;
};

absl::StatusOr<Counts> RunBatcher(const Rig& rig, const Backend::BatchLimits& limits,
                                  Requests& requests, double seconds) {
  LendingBackend backend(rig.backend, rig.lanes, rig.plans, limits);
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Batcher> batcher,
                        Batcher::Create({&backend}, {.around_answers = Burst::Run}));
  const BatcherLoop loop(std::move(batcher), rig, requests);
  return Watch(requests, seconds);
}

// A second lane then joins in only for a full batch.
Backend::BatchLimits LimitsFor(const Rig& rig, int size) {
  Backend::BatchLimits limits = rig.backend.batch_limits();
  limits.max_batch_bytes = size * rig.program->bytes();
  limits.max_batch_cost = size * rig.program->cost;
  limits.eager_lanes = 1;
  limits.launch_cost = std::numeric_limits<std::int64_t>::max();
  return limits;
}

// A run of neighbouring requests.
class FixedBatch final : public Batch {
 public:
  FixedBatch(const Requests::iterator& first, int size) : first_(first), size_(size) {}

  std::int64_t rows() const override { return size_; }
  void Read(int /*input*/, std::int64_t offset, absl::Span<std::byte> to) override {
    Copy(offset, to, &ToneRequest::Read);
  }
  void Write(int /*output*/, std::int64_t offset, absl::Span<const std::byte> from) override {
    Copy(offset, from, &ToneRequest::Write);
  }
  bool Abandoned() override { return false; }

 private:
  template <typename Byte, typename Method>
  void Copy(std::int64_t offset, absl::Span<Byte> bytes, Method method) {
    while (!bytes.empty()) {
      const std::int64_t within = offset % ToneRequest::kBytes;
      const absl::Span<Byte> part = bytes.subspan(0, ToneRequest::kBytes - within);
      (first_[offset / ToneRequest::kBytes].*method)(within, part);
      offset += part.size();
      bytes.remove_prefix(part.size());
    }
  }

  const Requests::iterator first_;
  const int size_;
};

// Each lane loops over its share of the batches.
absl::StatusOr<Counts> RunLanes(const Rig& rig, int size, Requests& requests, double seconds) {
  ABSL_ASSIGN_OR_RETURN(const Plans plans, rig.plans.Build(*rig.program));
  const int batches = kInFlight / size;
  const int lanes = std::min<int>(rig.lanes.size(), batches);
  std::vector<std::jthread> threads;
  threads.reserve(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    threads.emplace_back([&, lane](const std::stop_token& stop) {
      for (int b = lane; !stop.stop_requested(); b = b + lanes < batches ? b + lanes : lane) {
        FixedBatch batch(requests.begin() + b * size, size);
        const absl::Status status = rig.lanes[lane]->Run(*rig.program, plans, batch);
        for (int i = 0; i < size; ++i) requests[b * size + i].Answered(status, size);
      }
    });
  }
  return Watch(requests, seconds);
}

absl::StatusOr<Counts> RunTrial(const Rig& rig, const std::string& trial, double seconds) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(trial, ':');
  int size = 0;
  const bool sized = absl::SimpleAtoi(parts.second, &size) && size >= 1 && size <= kInFlight;
  Requests requests;
  for (int bin = 0; bin < kInFlight; ++bin) requests.emplace_back(bin);
  absl::StatusOr<Counts> counts = absl::InvalidArgumentError(absl::StrFormat(
      "a trial is '%s', but must be auto, batcher:N or lanes:N, with N from 1 to %d", trial,
      kInFlight));
  if (trial == "auto") {
    counts = RunBatcher(rig, rig.backend.batch_limits(), requests, seconds);
  } else if (sized && parts.first == "batcher") {
    counts = RunBatcher(rig, LimitsFor(rig, size), requests, seconds);
  } else if (sized && parts.first == "lanes") {
    counts = RunLanes(rig, size, requests, seconds);
  }
  for (const ToneRequest& request : requests) ABSL_RETURN_IF_ERROR(request.status());
  return counts;
}

absl::Status RunTrials() {
  ABSL_ASSIGN_OR_RETURN(OpenDevices device, Open(absl::GetFlag(FLAGS_device)));
  device.batcher.reset();
  Backend& backend = *device.backends[0];
  std::vector<std::unique_ptr<Lane>> lanes(backend.batch_limits().lanes);
  for (std::unique_ptr<Lane>& lane : lanes) {
    ABSL_ASSIGN_OR_RETURN(lane, backend.NewLane());
  }
  PlanCache plans(backend, {});
  ABSL_ASSIGN_OR_RETURN(Compiled compiled,
                        CompileSteps({Dtype::kComplex64, {ToneRequest::kLength}}, {FftStep{}}));
  const Rig rig = {backend, lanes, plans,
                   std::make_shared<const Program>(std::move(compiled.program))};

  const double seconds = absl::GetFlag(FLAGS_seconds);
  // Off the clock: the plans for larger batches, which are built in the background.
  for (const char* trial : {"lanes:256", "auto"}) {
    ABSL_RETURN_IF_ERROR(RunTrial(rig, trial, seconds).status());
  }
  for (const std::string& trial : absl::GetFlag(FLAGS_trials)) {
    ABSL_ASSIGN_OR_RETURN(const Counts counts, RunTrial(rig, trial, seconds));
    absl::PrintF("{\"calls_per_second\": %f, \"mean_batch\": %f}\n",
                 counts.answers / counts.seconds, counts.answers / counts.batches);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace spectrad

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = spectrad::RunTrials();
  if (!status.ok()) std::cerr << "batcher load: " << status << '\n';
  return status.ok() ? 0 : 1;
}
