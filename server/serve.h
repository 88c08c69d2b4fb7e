#ifndef SPECTRAD_SERVER_SERVE_H_
#define SPECTRAD_SERVER_SERVE_H_

#include <functional>
#include <memory>

#include "kernels/backend/backend.h"

namespace spectrad {

// Stands between the server and its back end, as a test does to inject faults.
using BackendWrapper = std::function<std::unique_ptr<Backend>(std::unique_ptr<Backend>)>;

// The whole life of the server. Returns its exit code: 0 after SIGTERM or SIGINT, 2 for a bad flag,
// and 1 if it cannot start or its device fails. Call it before any thread has started.
int Serve(int argc, char** argv, const BackendWrapper& wrap = {});

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_SERVE_H_
