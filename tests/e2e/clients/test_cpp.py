"""The C++ client against the real server, and as an installed package."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import scipy.signal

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


def test_the_log_mel_example_agrees_with_numpy(build_dir, server):
    times = np.arange(16000) / 16000
    noise = np.random.default_rng(0).standard_normal(times.size)
    samples = (scipy.signal.chirp(times, 50, 1, 7000) + 1e-4 * noise).astype("f4")
    program = [build_dir / "libexec/spectrad_log_mel", server.address]
    written = subprocess.check_output(program, input=samples.tobytes(), timeout=120)

    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
    corners = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    triangles = np.lib.stride_tricks.sliding_window_view(corners, 3)
    bank = [np.interp(40 * np.arange(201), x, [0, 2 / (x[2] - x[0]), 0]) for x in triangles]
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, 200, "reflect"), 400)
    power = abs(np.fft.rfft(frames[:-1:160] * scipy.signal.get_window("hann", 400))) ** 2
    logs = np.log10(np.maximum(power @ np.transpose(bank), 1e-10))
    expected = (np.maximum(logs, logs.max() - 8) + 4) / 4
    np.testing.assert_allclose(np.frombuffer(written, "f4").reshape(-1, 80), expected, atol=2e-4)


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
