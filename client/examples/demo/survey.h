#ifndef SPECTRAD_CLIENT_EXAMPLES_DEMO_SURVEY_H_
#define SPECTRAD_CLIENT_EXAMPLES_DEMO_SURVEY_H_

#include <string>

#include "absl/status/status.h"

namespace spectrad::demo {

// Prints the strongest frequencies over time in the first channel of the .wav or .npy at `path`.
absl::Status SurveyRecording(const std::string& address, const std::string& path);

}  // namespace spectrad::demo

#endif  // SPECTRAD_CLIENT_EXAMPLES_DEMO_SURVEY_H_
