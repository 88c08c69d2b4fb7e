#include "tests/bench/load/connection.h"

#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <optional>
#include <random>
#include <thread>
#include <utility>
#include <vector>

namespace spectrad {
namespace {

// How long after its window an open loop that has fallen behind goes on sending.
constexpr std::chrono::milliseconds kTimeToCatchUp(250);

std::shared_ptr<grpc::Channel> OpenOwnChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // A retry would hide a failure.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetMaxReceiveMessageSize(-1);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

struct Event {
  void* tag = nullptr;
  bool ok = false;
};

Event Next(grpc::CompletionQueue& open_queue) {
  Event event;
  if (!open_queue.Next(&event.tag, &event.ok)) std::abort();
  return event;
}

}  // namespace

struct Connection::Call {
  std::shared_ptr<const Probe> probe;
  Clock::time_point due;
  std::optional<grpc::ClientContext> context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::ByteBuffer response;
  grpc::Status status;
};

Connection::Connection(const std::string& address, Probes probes)
    : probes_(std::move(probes)), stub_(OpenOwnChannel(address)) {}

Connection::~Connection() {
  queue_.Shutdown();
  for (Event event; queue_.Next(&event.tag, &event.ok);) {
  }
}

absl::StatusOr<Measurement> Connection::RunClosedLoop(const Window& window, int in_flight) {
  Tally tally(window);
  std::vector<Call> calls(in_flight);
  for (Call& call : calls) Send(call, Clock::now());
  while (in_flight > 0) {
    Call& call = Receive();
    if (tally.Accept(call.status)) {
      tally.running() ? tally.Time(*call.probe, call.response, call.due)
                      : tally.Count(*call.probe, call.response);
    }
    if (tally.running()) {
      Send(call, Clock::now());
    } else {
      --in_flight;
    }
  }
  return std::move(tally).Finish();
}

absl::StatusOr<Measurement> Connection::RunStream(const Window& window, int in_flight) {
  struct Message {
    std::shared_ptr<const Probe> probe;
    Clock::time_point due;
  };
  Tally tally(window);
  // Those not yet answered, of which the last `unwritten` wait for the write before them.
  std::deque<Message> messages;
  int unwritten = in_flight;
  for (int i = 0; i < in_flight; ++i) messages.push_back({probes_(), Clock::now()});

  grpc::ClientContext context;
  const auto stream = stub_.PrepareCall(&context, messages.front().probe->method(), &queue_);
  stream->StartCall(nullptr);
  // Each is also the tag of its operation.
  bool reading = Next(queue_).ok;
  bool writing = false;
  bool may_write = reading;
  grpc::ByteBuffer response;
  if (reading) stream->Read(&response, &reading);
  while (reading || writing) {
    if (may_write && !writing && unwritten > 0) {
      const Message& message = messages[messages.size() - unwritten--];
      // Requests that are due together share a system call.
      grpc::WriteOptions options;
      if (unwritten > 0) options.set_buffer_hint();
      stream->Write(message.probe->request(), options, &writing);
      writing = true;
    } else if (may_write && !writing && !tally.running()) {
      stream->WritesDone(&writing);
      writing = true;
      may_write = false;
    }
    const Event event = Next(queue_);
    may_write &= event.ok;
    if (event.tag == &writing) {
      writing = false;
    } else if (!event.ok) {
      reading = false;
    } else if (messages.size() == unwritten) {
      tally.Accept({grpc::StatusCode::DATA_LOSS, "a stream has more responses than requests"});
      context.TryCancel();
      reading = may_write = false;
    } else {
      const Message& message = messages.front();
      tally.running() ? tally.Time(*message.probe, response, message.due)
                      : tally.Count(*message.probe, response);
      messages.pop_front();
      if (tally.running()) {
        messages.push_back({probes_(), Clock::now()});
        ++unwritten;
      }
      stream->Read(&response, &reading);
    }
  }
  grpc::Status status;
  stream->Finish(&status, nullptr);
  Next(queue_);
  if (tally.Accept(status) && !messages.empty()) {
    tally.Accept({grpc::StatusCode::DATA_LOSS, "a stream ended with requests unanswered"});
  }
  return std::move(tally).Finish();
}

absl::StatusOr<Measurement> Connection::RunOpenLoop(const Window& window, int max_in_flight,
                                                    double rate, std::uint32_t seed) {
  Tally tally(window);
  std::vector<Call> calls(max_in_flight);
  std::mutex mutex;
  std::condition_variable freed;
  std::vector<Call*> free_calls;
  free_calls.reserve(calls.size());
  for (Call& call : calls) free_calls.push_back(&call);
  bool last_taken = false;

  // A completion queue's timeouts are whole milliseconds, so another thread keeps the schedule.
  const std::jthread sender([&] {
    prctl(PR_SET_TIMERSLACK, 1);
    std::mt19937 random(seed);
    std::exponential_distribution<double> gap(rate);
    Clock::time_point due = Clock::now();
    for (bool last = false; !last;) {
      const Clock::time_point end = window.end;
      due = std::min(due + Seconds(gap(random)), end);
      std::this_thread::sleep_until(due);
      std::unique_lock lock(mutex);
      freed.wait(lock, [&] { return !free_calls.empty(); });
      Call& call = *free_calls.back();
      free_calls.pop_back();
      last = last_taken = due == end || Clock::now() - kTimeToCatchUp > end;
      lock.unlock();
      Send(call, due);
    }
  });
  for (bool drained = false; !drained;) {
    Call& call = Receive();
    if (tally.Accept(call.status)) tally.Time(*call.probe, call.response, call.due);
    const std::lock_guard lock(mutex);
    free_calls.push_back(&call);
    freed.notify_one();
    drained = last_taken && free_calls.size() == calls.size();
  }
  return std::move(tally).Finish();
}

void Connection::Send(Call& call, Clock::time_point due) {
  // The reader lives in the arena of the context's call, so it goes first.
  call.reader.reset();
  call.response.Clear();
  call.probe = probes_();
  call.due = due;
  call.reader = stub_.PrepareUnaryCall(&call.context.emplace(), call.probe->method(),
                                       call.probe->request(), &queue_);
  call.reader->StartCall();
  call.reader->Finish(&call.response, &call.status, &call);
}

Connection::Call& Connection::Receive() { return *static_cast<Call*>(Next(queue_).tag); }

}  // namespace spectrad
