#ifndef SPECTRAD_SERVER_FLAGS_H_
#define SPECTRAD_SERVER_FLAGS_H_

#include <chrono>
#include <string>

#include "server/core/limits.h"
#include "server/security/tls.h"

namespace spectrad {

struct Flags {
  std::string listen = "127.0.0.1:50051";
  std::string local_socket = "auto";
  std::string device = "auto";
  std::string metrics_listen;
  Limits limits;
  TlsFiles tls;
  std::string token_file;
  std::chrono::milliseconds drain_delay = {};
  std::chrono::milliseconds drain_timeout = std::chrono::seconds(25);
};

// From the arguments, or else the environment. Ends the process after --help or --version, and with
// code 2 after a bad flag.
Flags ParseFlags(int argc, char** argv);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_FLAGS_H_
