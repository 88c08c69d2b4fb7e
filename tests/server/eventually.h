#ifndef SPECTRAD_TESTS_SERVER_EVENTUALLY_H_
#define SPECTRAD_TESTS_SERVER_EVENTUALLY_H_

#include <chrono>
#include <functional>
#include <thread>

namespace spectrad {

// Whether the condition comes to hold. The limit of 30 s only turns a hang into a failure.
inline bool Eventually(const std::function<bool()>& condition) {
  for (int i = 0; i < 30'000 && !condition(); ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return condition();
}

}  // namespace spectrad

#endif  // SPECTRAD_TESTS_SERVER_EVENTUALLY_H_
