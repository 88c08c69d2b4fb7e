# shellcheck shell=bash
# Finds out which of this machine's GPUs CUDA 13 can use. Sourced by ./dev and image_check.sh.

# CUDA 13 needs Turing or newer, and a driver of release 580 or newer.
oldest_architecture=75
oldest_driver=580

# query_gpus FIELD prints a number for each GPU, or nothing if nvidia-smi is missing or lacks FIELD.
query_gpus() {
  nvidia-smi --query-gpu="$1" --format=csv,noheader 2>/dev/null | grep -Ex '[0-9.]+' || true
}

has_nvidia_driver() {
  [[ -e /proc/driver/nvidia/version || -e /usr/lib/wsl/lib/libcuda.so.1 ||
    -n $(query_gpus driver_version) ]]
}

# With NVIDIA's forward compatibility package, an older driver runs CUDA 13 too, and says so.
driver_reports_cuda_13() {
  [[ $(nvidia-smi 2>/dev/null) =~ CUDA\ Version:\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 13))
}

# Sets these. Where nvidia-smi cannot tell, the GPUs are taken to work.
#   usable_architectures  of the GPUs that are new enough, such as "80;90"
#   old_architectures     of the others, such as "sm_61 sm_70"
#   gpu_problem           why CUDA 13 can use no GPU here; empty if it can use one
# shellcheck disable=SC2034 # They are for the caller.
inspect_gpus() {
  local architecture driver
  usable_architectures='' old_architectures='' gpu_problem=''
  for architecture in $(query_gpus compute_cap | tr -d . | sort -nu); do
    if ((architecture >= oldest_architecture)); then
      usable_architectures+=${usable_architectures:+;}$architecture
    else
      old_architectures+=${old_architectures:+ }sm_$architecture
    fi
  done
  driver=$(query_gpus driver_version | sort -u)

  if ! has_nvidia_driver; then
    gpu_problem="there is no NVIDIA driver"
  elif [[ -n $old_architectures && -z $usable_architectures ]]; then
    gpu_problem="the GPU ($old_architectures) is older than Turing (sm_$oldest_architecture),"
    gpu_problem+=" which CUDA 13 needs"
  elif [[ -n $driver ]] && ((${driver%%.*} < oldest_driver)) && ! driver_reports_cuda_13; then
    gpu_problem="the NVIDIA driver is $driver, but CUDA 13 needs $oldest_driver or newer"
  fi
}
