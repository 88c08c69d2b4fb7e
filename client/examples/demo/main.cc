// The clients of `./dev demo`. scripts/demo.sh starts a server for them.

#include <cstdio>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "client/examples/demo/survey.h"
#include "client/examples/demo/tones.h"

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    absl::FPrintF(stderr, "usage: spectrad_demo HOST:PORT [FILE]\n");
    return 2;
  }
  const absl::Status status = argc == 2 ? spectrad::demo::FindPlantedTones(argv[1])
                                        : spectrad::demo::SurveyRecording(argv[1], argv[2]);
  if (!status.ok()) absl::FPrintF(stderr, "demo: %s\n", status.message());
  return status.ok() ? 0 : 1;
}
