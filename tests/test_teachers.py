"""Teachers on DINOv2, the students that learn from them, and batches made by workers."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from sets import write_pack

from agetool.networks.runtime import Network
from agetool.networks.specs import ESTIMATOR, Part
from agetool.training.data.dataset import TrainingData
from agetool.training.data.packs import Pack
from agetool.training.data.part_labels import NOT_HAIR, bits
from agetool.training.engine.batches import batches
from agetool.training.engine.distributed import ProcessGroup
from agetool.training.engine.recipe import Recipe
from agetool.training.models.dino import PRETRAINED_GRID, WIDTH, Dino
from agetool.training.models.estimator import YEARS
from agetool.training.models.parser import ParserTask
from agetool.training.models.teachers import EstimatorTeacher
from agetool.training.run import TASKS, train

SMALL = {"widths": [4, 8, 8, 8, 8], "depths": [0, 0, 0, 0, 1]}
SHORT = [
    "packs = { faces = 1 }",
    "batch_size = 4",
    *(f"network.{k} = {v}" for k, v in SMALL.items()),
]


def published_name(name):
    if name.startswith("layer."):
        _, number, part = name.split(".", 2)
        nests = {
            ("query", "key", "value"): "attention.attention.{}",
            ("dense",): "attention.output.{}",
            ("fc",): "mlp.{}",
            ("layer_scale",): "{}.lambda1",
            ("norm",): "{}",
        }
        (nest,) = (nest for starts, nest in nests.items() if part.startswith(starts))
        return f"encoder.layer.{number}.{nest.format(part)}"
    if name.startswith("layernorm"):
        return name
    return f"embeddings.{'patch_embeddings.' * name.startswith('projection')}{name}"


@pytest.fixture
def folder(tmp_path, packs):
    """The packs, and random weights under the names in DINOv2's published file."""
    (folder := tmp_path / "packs").mkdir()
    for pack in packs.glob("*.npz"):
        (folder / pack.name).write_bytes(pack.read_bytes())
    state = Dino((PRETRAINED_GRID,) * 2).state_dict() | {"mask_token": torch.zeros(1, WIDTH)}
    save_file({published_name(k): v for k, v in state.items()}, folder / "dinov2-small.safetensors")
    return folder


@pytest.mark.parametrize("model", ["estimator", "parser"])
def test_a_teacher_trains_and_teaches_weights_that_load(tmp_path, folder, photo, cli, model):
    name = f"{model}-teacher"
    taught = train(model, folder, folder / name, name, settings=SHORT[:2], steps=1)
    student = train(model, folder, tmp_path / "run", f"{model}-gpu", settings=SHORT, steps=2)
    assert taught.figures and taught.weights.stat().st_size > 100 * student.weights.stat().st_size
    options = "--to", 70, "--weights", student.weights
    assert cli("age", photo, "-o", tmp_path / "out.png", *options).code == 0


def test_a_student_learns_its_teachers_answer_and_not_the_labels(tmp_path, folder):
    teacher = EstimatorTeacher()
    with torch.no_grad():
        teacher.head.weight.zero_()
        teacher.head.bias[90] = 20
    (folder / "estimator-teacher").mkdir()
    torch.save({"network": teacher.state_dict()}, folder / "estimator-teacher/checkpoint.pt")
    settings = [*SHORT, "batch_size = 2", "learning_rate = 0.6"]
    run = train("estimator", folder, tmp_path / "run", "estimator-gpu", settings=settings, steps=12)
    youngest = Pack.read(folder / "faces.npz").crop(1, ESTIMATOR)
    assert np.exp(Network("estimator", run.weights)(youngest[None])[0]) @ YEARS > 80


@pytest.mark.parametrize(
    ("recipe", "remedy"),
    [("parser-teacher", "agetool models fetch critic"), ("parser-gpu", "teacher first")],
)
def test_a_missing_backbone_or_teacher_is_named(tmp_path, folder, cli, recipe, remedy):
    (folder / "dinov2-small.safetensors").unlink()
    options = "--recipe", recipe, "--set", SHORT[0], "--quiet"
    cli("train", "parser", folder, "-o", tmp_path / "run", *options).refused(remedy)


def compare_batches(packs):
    for model in ("detector", "estimator", "parser"):
        recipe = Recipe(steps=3, batch_size=4, network=SMALL)
        task = TASKS[model](recipe, TrainingData({Pack.read(packs / "faces.npz"): 1}, packs))
        alone, shared = (
            list(batches(task, recipe, range(1, 4), ProcessGroup(), n)) for n in (0, 2)
        )
        assert not torch.equal(alone[0][0], alone[1][0])
        torch.testing.assert_close(alone, shared, rtol=0, atol=0)


def test_workers_make_the_same_batches(packs):
    """In a new process, as training is: a fork of this one would inherit other tests' threads."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(compare_batches, packs).result()


def test_a_mask_of_hair_alone_teaches_nothing_else_even_without_a_face(tmp_path, packs):
    faces, mask = Pack.read(packs / "faces.npz"), np.full((260, 260, 3), 255, np.uint8)
    mask[20:200, 60:200] = 0, 0, 204
    meshes, boxes = [faces.meshes[0], np.full((468, 3), np.nan)], [np.zeros((0, 15))] * 2
    write_pack(tmp_path / "hair.npz", [faces.image(0)] * 2, meshes, [30] * 2, boxes, [mask] * 2)
    pack = Pack.read(tmp_path / "hair.npz")
    task = ParserTask(Recipe(steps=1, network=SMALL), TrainingData({pack: 1}, packs))
    head = task.head(pack, 1)
    assert set(np.unique(head.labels)) == {bits(Part.HAIR), NOT_HAIR}
    x, y = head.mesh[:, :2].mean(0).astype(int)
    assert head.labels[y, x] == bits(Part.HAIR) and not head.is_cut_out
