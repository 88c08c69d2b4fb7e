#ifndef SPECTRAD_SERVER_LOCAL_OUTBOX_H_
#define SPECTRAD_SERVER_LOCAL_OUTBOX_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>

#include "proto/frames.h"
#include "server/codec/response.h"
#include "server/port.h"

namespace spectrad {

struct Answer {
  // The outbox sets its size.
  frames::AnswerHeader header = {};
  // The body is `response` if there is one, and otherwise `text`.
  std::string text = {};
  ResponseBytes response = {};
  // Goes with the first byte.
  Descriptor descriptor{-1};
  // Kept until the answer has left.
  std::shared_ptr<void> owner = nullptr;
};

// The answers that a socket has not yet taken. It never blocks. Not thread-safe.
class Outbox {
 public:
  void Add(Answer answer);
  // Sends as much as the socket takes. False if the client has gone.
  bool Flush(int socket);
  void Clear() { waiting_.clear(); }

  int size() const { return waiting_.size(); }
  bool empty() const { return waiting_.empty(); }
  bool HasDescriptor() const;
  // When the first answer was added, or max() if there is none.
  Clock::time_point since() const {
    return empty() ? Clock::time_point::max() : waiting_.front().since;
  }

 private:
  struct Waiting {
    Answer answer;
    Clock::time_point since;
    std::size_t sent = 0;
  };

  std::deque<Waiting> waiting_;
};

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_LOCAL_OUTBOX_H_
