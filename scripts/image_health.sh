#!/usr/bin/env bash
# The images' health check, installed as spectrad-health. Exits with 0 if the container's server is
# serving, else with 1.
set -euo pipefail

mapfile -d '' arguments </proc/1/cmdline

# setting NAME prints the server's --NAME, or else its SPECTRAD_NAME.
setting() {
  local variable=SPECTRAD_${1^^} previous='' argument
  local value=${!variable:-}
  for argument in "${arguments[@]}"; do
    if [[ $argument == --"$1"=* || $previous == --"$1" ]]; then value=${argument#--"$1"=}; fi
    previous=$argument
  done
  echo "$value"
}

address=$(setting listen)
case $address in
  '') address=127.0.0.1:50051 ;;
  0.0.0.0:* | '[::]':*) address=127.0.0.1:${address##*:} ;;
esac
certificate=$(setting tls_cert)

# Health needs no token, so one in the container's environment must not fail the check.
unset SPECTRAD_TOKEN
if answer=$(spectra health --server "$address" --timeout 4 \
  ${certificate:+--tls_ca "$certificate"} 2>&1); then
  echo "$answer"
  exit 0
fi

# Without the certificate's host name, or a client certificate, the handshake is all there is to see.
if [[ $answer == *"is for another host name"* ]] ||
  [[ -n $(setting tls_client_ca) && $answer == *"may need a client certificate"* ]]; then
  echo "answers TLS handshakes"
  exit 0
fi
echo "$answer"
exit 1
