#ifndef SPECTRAD_SERVER_READINGS_H_
#define SPECTRAD_SERVER_READINGS_H_

#include <vector>

#include "server/grpc/server.h"
#include "server/local/local_server.h"

namespace spectrad {

// The metrics that are read from the server's parts at each scrape, and not counted as it runs.
std::vector<Metrics::Reading> Readings(const Core& core, const Server& server,
                                       const LocalServer& local);

}  // namespace spectrad

#endif  // SPECTRAD_SERVER_READINGS_H_
