#ifndef SPECTRAD_SERVER_FLAGS_H_
#define SPECTRAD_SERVER_FLAGS_H_

#include <string>

#include "server/batching/admission.h"

namespace spectrad {

struct Flags {
  std::string listen = "127.0.0.1:50051";
  std::string device = "auto";
  Limits limits;
};

// Ends the process after --help or --version, and with code 2 after a bad flag.
Flags ParseFlags(int argc, char** argv);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_FLAGS_H_
