"""Which versions the build and the installed client accept, with stand-ins for the packages."""

import shutil
import subprocess

import pytest

from support.paths import ROOT
from support.server_process import PATIENCE_SECONDS

# The rule by which each real package's version file judges a request.
COMPATIBILITY = {"gRPC": "AnyNewerVersion", "absl": "ExactVersion", "Protobuf": "ExactVersion"}
OLDEST = {"gRPC": "1.83.0", "absl": "20260526", "Protobuf": "35.1.0"}

pytestmark = pytest.mark.skipif(
    not ((ROOT / "cmake").exists() and shutil.which("cmake")), reason="needs the sources and CMake"
)


def cmake(*arguments):
    """Runs CMake. Returns its errors on one line, or "" if it succeeds."""
    ended = subprocess.run(
        ["cmake", *arguments], capture_output=True, text=True, timeout=PATIENCE_SECONDS
    )
    return " ".join(["failed:", *ended.stderr.split()]) if ended.returncode else ""


def configure(folder, commands, **versions):
    """Runs `commands` in a project that finds only stand-ins, of OLDEST or of these versions."""
    lines = [
        "cmake_minimum_required(VERSION 3.25)",
        "project(example NONE)",
        "include(CMakePackageConfigHelpers)",
        f"set(CMAKE_FIND_ROOT_PATH {folder})",
        "set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)",
        f"set(CMAKE_PREFIX_PATH {folder})",
        f"set(CMAKE_MODULE_PATH {folder})",
        "add_library(gRPC::grpc++ INTERFACE IMPORTED)",
    ]
    folder.mkdir(exist_ok=True)
    for name in "FindThreads", "FindOpenSSL":
        (folder / f"{name}.cmake").write_text(f"set({name.removeprefix('Find')}_FOUND TRUE)")
    for name, version in (OLDEST | versions).items():
        (folder / f"{name}Config.cmake").touch()
        if version:
            lines.append(
                f"write_basic_package_version_file({folder}/{name}ConfigVersion.cmake"
                f" VERSION {version} COMPATIBILITY {COMPATIBILITY[name]})"
            )
    (folder / "CMakeLists.txt").write_text("\n".join([*lines, commands]))
    return cmake("-S", folder, "-B", folder / "build", *["-GNinja"] * bool(shutil.which("ninja")))


FIND_DEPENDENCIES = f"include({ROOT}/cmake/dependencies.cmake)\n"


@pytest.mark.parametrize("versions", [{}, {"gRPC": "2.0.0", "absl": "20270101"}, {"absl": None}])
def test_the_build_accepts_the_oldest_releases_and_newer_ones(tmp_path, versions):
    assert configure(tmp_path, FIND_DEPENDENCIES, **versions) == ""


@pytest.mark.parametrize(("name", "version"), [("gRPC", "1.82.9"), ("absl", "20260107")])
def test_the_build_refuses_an_older_release_and_names_both(tmp_path, name, version):
    errors = configure(tmp_path, FIND_DEPENDENCIES, **{name: version})
    assert version in errors and OLDEST[name].removesuffix(".0") in errors


@pytest.mark.parametrize(
    ("name", "version", "accepted"),
    [
        ("gRPC", "1.83.9", False),
        ("gRPC", "1.84.0", True),
        ("gRPC", "1.90.0", True),
        ("absl", "20260526", False),
        ("absl", "20270707", False),
    ],
)
def test_the_installed_client_needs_its_own_abseil_and_no_older_grpc(
    tmp_path, name, version, accepted
):
    built_with = {"gRPC": "1.84.1", "absl": "20270101"}
    user = tmp_path / "user"
    template = ROOT / "cmake/spectrad-config.cmake.in"
    install = f"configure_file({template} {user}/spectrad-config.cmake @ONLY)"
    assert configure(tmp_path / "spectrad", FIND_DEPENDENCIES + install, **built_with) == ""
    (user / "spectrad-targets.cmake").touch()
    errors = configure(user, "find_package(spectrad REQUIRED)", **built_with | {name: version})
    assert errors == "" if accepted else f"version: {version}" in errors


def test_an_architecture_before_turing_is_refused_with_advice(tmp_path):
    errors = cmake("-S", ROOT, "-B", tmp_path, "-DSPECTRAD_CUDA=ON", "-DSPECTRAD_CUDA_ARCH=90a;61")
    assert "has '61', but CUDA 13 needs 75" in errors and "SPECTRAD_CUDA=0" in errors
