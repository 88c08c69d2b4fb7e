// What a signal does to spectra: it ends the process, and leaves no unfinished file.

#ifndef SPECTRAD_CLIENT_CLI_INTERRUPT_H_
#define SPECTRAD_CLIENT_CLI_INTERRUPT_H_

namespace spectrad::cli {

void HandleSignals();

// From now on, the first SIGINT, SIGTERM or SIGHUP ends the pipe that is being read instead, so
// that the command finishes with what it has.
void LetInterruptEndPipe();

// Whether that has happened.
bool PipeWasInterrupted();

}  // namespace spectrad::cli

#endif  // SPECTRAD_CLIENT_CLI_INTERRUPT_H_
