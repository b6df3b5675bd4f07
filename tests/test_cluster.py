"""A real Ray cluster of two nodes, on loopback."""

import shutil
import threading
from contextlib import suppress

import numpy as np
import psutil
import pytest
from clips import moved, write_clip
from PIL import Image

import agetool
from agetool import Change
from agetool.pipeline import compositor

OLD = Change(to=75)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # Without this file, Ray's head asks the cloud providers' metadata addresses where it runs.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("max_workers: 0")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # loopback only; read on import
        Cluster = pytest.importorskip("ray.cluster_utils").Cluster
        node = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
        cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
        cluster.add_node(**node)
        yield cluster
        cluster.shutdown()


def is_busy(process):
    return process.name().startswith("ray::_on_")


def busy_workers():
    """Return each busy worker with its node's raylet. Ray names a worker's process for its task.

    Under `uv run`, Ray starts a worker through uv, so it is not the raylet's own child.
    """
    busy = {}
    for raylet in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            for worker in raylet.children(recursive=True) if raylet.name() == "raylet" else ():
                # A worker's fork has its name.
                if is_busy(worker) and not is_busy(psutil.Process(worker.ppid())):
                    busy[worker] = raylet.pid
    return busy


class Killer:
    """Kills one busy worker, once a stage is under way.

    It watches from a thread, since progress is reported between tasks, when all may be idle.
    """

    def __init__(self, stage):
        self.stage, self.killed, self.nodes = stage, False, set()
        self._under_way, self._finished = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._finished.set()
        self._thread.join()

    def __call__(self, stage, done, total):
        if stage == self.stage and done:
            self._under_way.set()

    def _watch(self):
        while not self._finished.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                workers = busy_workers()
                self.nodes |= set(workers.values())
                if workers and self._under_way.is_set() and not self.killed:
                    next(iter(workers)).kill()
                    self.killed = True


def contents(folder):
    paths = (path for path in folder.rglob("*.*") if "agetool" not in str(path.relative_to(folder)))
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@pytest.fixture
def film(tmp_path, portrait):
    """Long enough for three segments, most of it without a face."""
    small, plain = portrait[40:300:2, 40:300:2], np.full((130, 130, 3), 90, "u1")
    frames = [
        moved(small, n % 7) if n % 240 + 240 * (n % 240 < 15) > 225 else plain for n in range(500)
    ]
    assert compositor.LONGEST_SEGMENT == 240
    return write_clip(tmp_path / "film.mp4", frames)


def test_an_archive_comes_out_as_it_does_here(tmp_path, portrait, film, models, cluster):
    (tree := tmp_path / "in").mkdir()
    for number in range(20):
        Image.fromarray(moved(portrait, 3 * number)).save(tree / f"{number}.png")
    shutil.copy(film, tree)
    with Killer("Files") as killer:
        there = agetool.age(
            tree, tmp_path / "there", OLD, ray=cluster.address, models=models, progress=killer
        )
    here = agetool.age(tree, tmp_path / "here", OLD, jobs=2, models=models)
    assert killer.killed and len(killer.nodes) == 2
    assert (
        [file.outcome for file in there.files]
        == [file.outcome for file in here.files]
        == ["edited"] * 21
    )
    assert contents(tmp_path / "there") == contents(tmp_path / "here")


def test_a_films_segments_are_spread_over_the_nodes(tmp_path, film, models, cluster):
    with Killer("Rendering") as killer:
        agetool.age(
            film, tmp_path / "there.mp4", OLD, ray=cluster.address, models=models, progress=killer
        )
    agetool.age(film, tmp_path / "here.mp4", OLD, models=models)
    assert killer.killed
    assert (tmp_path / "there.mp4").read_bytes() == (tmp_path / "here.mp4").read_bytes()
    assert not list(tmp_path.glob(".*"))
