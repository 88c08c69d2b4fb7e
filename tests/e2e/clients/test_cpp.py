"""The C++ client against the real server, and as an installed package."""

import os
import shutil
import subprocess

import pytest

from support.client_manual import blocks, follow, needs_sources, version_of


def test_results_in_pieces_equal_whole_ones(build_dir, server, start_server):
    small = start_server("--max_message_bytes=4096")
    cheap = start_server("--max_message_bytes=4096", "--max_request_cost=100000")
    servers = {"WHOLE_SERVER": server, "SMALL_SERVER": small, "CHEAP_SERVER": cheap}
    done = subprocess.run(
        [build_dir / "libexec/spectrad_client_checks", "--gtest_brief=1"],
        env=os.environ | {name: each.address for name, each in servers.items()},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_transport_gives_the_same_results_through_restarts(build_dir, device_option):
    settings = {"SERVER_PROGRAM": str(build_dir / "bin/spectrad"), "SERVER_DEVICE": device_option}
    # After a hang, timeout(1) also ends the servers that the program has started.
    done = subprocess.run(
        ["timeout", "900", build_dir / "libexec/spectrad_transport_checks", "--gtest_brief=1"],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@needs_sources
@pytest.mark.unsanitized
def test_a_project_outside_the_tree_builds_against_the_installed_client(
    build_dir, server, tmp_path
):
    if not shutil.which("cmake"):
        pytest.skip("cmake is not installed")
    (tmp_path / "CMakeLists.txt").write_text(blocks("Installing", "cmake")[0])
    script = blocks("Installing", "sh")[0].replace("$SPECTRAD/build", str(build_dir))
    script = script.replace('"$SPECTRAD/dev" build spectrad_client\n', "")
    # A user has the system's compiler, and none of what activating the toolchain sets.
    if version_of("/usr/bin/g++", "-dumpfullversion") >= (12,):
        unset = "CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CMAKE_PREFIX_PATH CONDA_PREFIX"
        script = f"unset {unset}\nexport CXX=/usr/bin/g++\n{script}"
    generator = "Ninja" if shutil.which("ninja") else "Unix Makefiles"
    printed = follow(script, tmp_path, server, CMAKE_GENERATOR=generator)
    assert f"bin 50, computed on {server.device}\n" in printed
    assert [path.name for path in (tmp_path / "prefix/include").iterdir()] == ["spectrad"]
