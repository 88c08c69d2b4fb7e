#include <cstring>
#include <thread>

#include "tests/fuzz/small_server.h"
#include "tests/fuzz/targets.h"
#include "tests/server/local/served_socket.h"

namespace spectrad {
namespace {

// The whole frames that are not cancels, up to one that is too long.
int AnswersDue(std::string_view input) {
  int count = 0;
  for (frames::RequestHeader header; input.size() >= sizeof(header);) {
    std::memcpy(&header, input.data(), sizeof(header));
    if (header.size > frames::kMaxBodyBytes) return count + 1;
    const std::size_t size =
        sizeof(header) + (header.inputs + header.outputs) * sizeof(frames::Place) + header.size;
    if (input.size() < size) break;
    input.remove_prefix(size);
    count += header.kind != frames::Kind::kCancel;
  }
  return count;
}

}  // namespace

absl::Status FuzzSocket(std::string_view input) {
  SmallServer& server = TheServer();
  static BufferHost& host = *new BufferHost{server.admission, *server.backend};
  absl::Status first;
  {
    ServedSocket socket(server.core, host);
    socket.Send(input);
    for (int due = AnswersDue(input); due > 0; --due) {
      const std::unique_ptr<ServedSocket::Received> answer = socket.Receive();
      // A session ends early only after an error.
      CHECK(answer || !first.ok());
      if (!answer) break;
      if (answer->header.code == 0) continue;
      v1::StatusDetails details;
      CHECK(details.ParseFromString(answer->body) && !details.message().empty());
      first.Update({static_cast<absl::StatusCode>(answer->header.code), details.message()});
      CHECK(answer->header.code != static_cast<int>(absl::StatusCode::kInternal))
          << details.message();
    }
  }
  // The fuzzer's timeout reports memory that never comes back.
  server.core.kept.Clear();
  Ledger& ledger = server.admission.ledger();
  while (ledger.available() != ledger.budget()) std::this_thread::yield();
  return first;
}

}  // namespace spectrad
