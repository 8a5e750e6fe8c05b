"""`xdl eval` on models whose scores are the pixels themselves, so that each answer is known."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import xdl
from tests.support.onnx_models import OnnxBuilder
from xdl.plugin import Backend, Executable, hookimpl
from xdl_evaluation import evaluate
from xdl_imaging import Preprocessing

TOP_1, TOP_5 = "accuracy_top1%", "accuracy_top5%"
NAMES = ["zebra", "sea lion", "ant", "bee", "cat", "dog", "eel", "fox"]
_NEGATING_FLAG = """
import click
from xdl.plugin import Flag

class Negate(Flag):
    name, commands = "negate", ("eval",)

    def option(self):
        return click.Option(["--negate"], is_flag=True)

    def prepare(self, request, value):
        (node,) = request.graph.nodes
        node.inputs[1].data = -node.inputs[1].data

def xdl_flags():
    return [Negate()]
"""


def write_model(shape=(1, 1, 2, 4), dtype="float32", then=lambda model, scores: [scores]):
    model = OnnxBuilder()
    scores = model.add("Flatten", model.input("image", shape, dtype), outputs=["scores"])
    model.save(Path("m.onnx"), *then(model, scores))


def write_offloadable_model():
    model = OnnxBuilder()
    image = model.input("image", (1, 1, 2, 4))
    kernels = np.eye(8, dtype="f").reshape(8, 1, 2, 4)
    model.save(Path("m.onnx"), model.add("Conv", image, model.constant(kernels)))


def pictures(classes):
    return (np.eye(8, dtype=np.uint8)[classes] * 200).reshape(-1, 2, 4)


def write_folders(names, each=1):
    for index, name in enumerate(names):
        Path("data", name).mkdir(parents=True)
        for number in range(each):
            Image.fromarray(pictures([index])[0]).save(f"data/{name}/{number}.png")


def correct(document, key=TOP_1):
    return document["details"]["correct"][key]["cpu"], document["data"]["evaluated"]


@pytest.fixture
def run(cli):
    write_model()
    return lambda *flags: cli.json("eval m.onnx --threads 1", *flags)


@pytest.mark.parametrize(
    ("folders", "lines"),
    [
        ([f"{index:02}" for index in range(8)], None),
        ([name.title().replace(" ", "_") for name in NAMES], NAMES),
        (NAMES, [f"n{9 - index:08} other {index}, {name}" for index, name in enumerate(NAMES)]),
        (["n00000009", "n00000008-x"], [f"n{9 - at:08} {name}" for at, name in enumerate(NAMES)]),
        (["70", "20"], ["70", "20", "30", "50", "60", "80", "100", "120"]),
        (sorted(NAMES), None),
    ],
    ids=["index", "label", "synonym", "wordnet", "numbers as names", "sorted"],
)
def test_folders_name_their_classes(run, folders, lines):
    write_folders(folders)
    Path("names.txt").write_text("\n".join(lines or ()))
    document = run("--data data", "--labels names.txt" if lines else "")
    assert correct(document) == (len(folders), len(folders))
    assert any("sorted order" in note for note in document["notes"]) == (folders == sorted(NAMES))


@pytest.mark.parametrize(
    ("folders", "lines", "advice"),
    [
        (["n01440764", "n01443537"], None, "--labels FILE, with the WordNet ids"),
        (["cat", "yak"], NAMES, "'yak'"),
        (["cat"], ["cat", *NAMES[1:]], "names 2 classes"),
        (["cat"], NAMES[:3], "3 labels, and the model 8"),
        (["1", "8"], None, "--label-offset -1"),
        (["train", "Val"], None, "--data 'data/Val'"),
        ([], None, "no folder of images"),
    ],
)
def test_classes_are_not_guessed_without_grounds(cli, folders, lines, advice):
    write_model()
    write_folders(folders)
    Path("data").mkdir(exist_ok=True)
    Path("names.txt").write_text("\n".join(lines or ()))
    assert advice in cli.error("eval m.onnx --data data", "--labels names.txt" if lines else "")


def test_a_list_file_and_its_unreadable_images(cli, run):
    write_folders("abc")
    Path("data/b/0.png").write_bytes(b"")
    Path("list.csv").write_text("\ufeffa/0.png,0\r\n\r\nb/0.png,1\r\nc/0.png,5\r\ngone.png,2\r\n")
    assert "--images" in cli.error("eval m.onnx --data list.csv")
    document = run("--data list.csv --images data")
    assert correct(document) == (1, 2)
    assert [each["name"] for each in document["data"]["unreadable"]] == ["b/0.png", "gone.png"]
    assert "2 of 4 samples cannot be read" in document["warnings"][0]
    assert [(each["path"], each["truth"]) for each in document["worst"]] == [
        ("data/c/0.png", "class 5")
    ]
    assert "gone.png" in cli.text("eval m.onnx --data list.csv --images data")


@pytest.mark.parametrize(
    "text",
    [
        "0/0.png 0\n1/0.png 1\n",
        "id,label\n0/0,0\n1/0,1\n",
        "filename, 1, 0\n0/0.png, 0, 1\n1/0.png, 1, 0\n",
    ],
    ids=["imagenet", "kaggle", "roboflow"],
)
def test_a_list_beside_the_folder_of_its_name(run, text):
    write_folders("01")
    Path("data.txt").write_text(text)
    assert correct(run("--data data.txt")) == (2, 2)


@pytest.mark.parametrize(("offset", "labels"), [(0, ""), (1, ""), (1, "--labels names.txt")])
def test_imagenets_wordnet_ids_need_no_labels(cli, offset, labels):
    # Tench, the English springer, the parachute and toilet tissue.
    known = {"n01440764": 0, "n02102040": 217, "n03888257": 701, "n15075141": 999}
    weights = np.zeros((8, 1000 + offset), "f")
    weights[range(4), np.add(list(known.values()), offset)] = 1
    write_model(then=lambda model, row: [model.add("MatMul", row, model.constant(weights))])
    write_folders(known)
    Path("names.txt").write_text("\n".join(f"name {index}x" for index in range(1000)))
    assert correct(cli.json("eval m.onnx --data data", labels)) == (4, 4)


def test_finished_tensors_at_chance_are_not_blamed_on_flags(run):
    np.savez("d.npz", images=np.zeros((8, 2, 4), "f"), labels=np.arange(8))
    assert "no flag preprocesses" in run("--data d.npz")["warnings"][-1]


def test_no_readable_image_is_an_error(cli):
    write_model()
    write_folders("0")
    Path("data/0/0.png").write_text("text")
    assert "None of 1 sample(s)" in cli.error("eval m.onnx --data data")


def test_folders_of_tensors(run):
    for index in range(3):
        Path(f"data/{index}").mkdir(parents=True)
        np.save(f"data/{index}/a.npy", pictures([index]).astype("f"))
    np.save("data/2/short.npy", np.zeros(3))
    document = run("--data data")
    assert correct(document) == (3, 3)
    assert [each["name"] for each in document["data"]["unreadable"]] == ["2/short.npy"]


_TRUTHS = np.arange(8)[::-1]


@pytest.mark.parametrize(
    "arrays",
    [
        {"arr_0": pictures(_TRUTHS), "arr_1": _TRUTHS},
        {"a": pictures(_TRUTHS)[..., None], "b": np.eye(8)[_TRUTHS]},
        {"X": pictures(_TRUTHS).astype(float), "Y": _TRUTHS[:, None].astype("f")},
        {"image": np.asfortranarray(pictures(_TRUTHS)), "y": np.array(sorted(NAMES))[_TRUTHS]},
        {"x_train": pictures([0]), "y_train": [1], "x_test": pictures(_TRUTHS), "y_test": _TRUTHS},
        {"x_test": pictures([0] * 8), "valid_x": pictures(_TRUTHS), "valid_y": _TRUTHS},
        {"x": pictures(_TRUTHS), "y": np.eye(8)[_TRUTHS] * 0.92 + 0.01},
    ],
    ids=["unnamed", "one-hot", "floats", "names", "keras", "one split", "smoothed"],
)
def test_archives_as_people_save_them(run, arrays):
    np.savez_compressed("d.npz", **arrays)
    assert correct(run("--data d.npz")) == (8, 8)


@pytest.mark.parametrize(
    ("arrays", "advice"),
    [
        ({"images": pictures([0])}, "'image' and 'labels'"),
        ({"images": pictures([0]), "labels": [0, 1]}, "as many labels"),
        ({"images": pictures([0]), "labels": [0.5]}, "whole numbers"),
        ({"images": pictures([0]), "labels": [[1, 1, 0]]}, "not one class"),
        ({"images": pictures([0]), "labels": [[0, 0, 0]]}, "not one class"),
        ({"images": np.zeros((1, 4, 2), "f"), "labels": [0]}, "takes 1x1x2x4"),
        ({"images": pictures([0]), "labels": np.array([None])}, "plain arrays"),
    ],
)
def test_bad_archives(cli, arrays, advice):
    write_model()
    np.savez("d.npz", **arrays)
    assert advice in cli.error("eval m.onnx --data d.npz")


def test_ties_go_to_the_first_class_and_nan_is_wrong(run):
    scores = np.zeros((9, 2, 4), "f")
    scores[8, 0, 0] = np.nan
    np.savez("d.npz", images=scores, labels=[*range(8), 0])
    document = run("--data d.npz")
    assert (correct(document), correct(document, TOP_5)) == ((1, 9), (5, 9))
    assert "1 sample(s) gave NaN" in document["warnings"][0]


def test_1001_classes_begin_with_a_background(run):
    write_model((1, 1001))
    np.savez("d.npz", x=np.eye(1001, dtype="f")[[1, 8, 1000, 0]], y=[0, 7, 999, 0])
    guessed, stated = run("--data d.npz"), run("--data d.npz --label-offset 0")
    assert (correct(guessed), correct(stated)) == ((3, 4), (1, 4))
    assert "1001 classes" in guessed["notes"][-1]
    assert stated["warnings"] == []


@pytest.mark.parametrize("batch", [3, "N"])
def test_a_batch_changes_nothing(run, batch):
    np.savez("d.npz", images=pictures(np.arange(100) % 8), labels=np.arange(100) % 7)
    single = run("--data d.npz")
    write_model((batch, 1, 2, 4))
    batched = run("--data d.npz")
    assert correct(batched) == (sum(at % 8 == at % 7 for at in range(100)), 100)
    assert (batched["metrics"], batched["worst"]) == (single["metrics"], single["worst"])


def test_open_sizes_come_from_the_preprocessing(cli, run):
    write_model(("N", 1, "H", "W"))
    write_folders("012")
    assert "--shape" in cli.error("eval m.onnx --data data")
    assert correct(run("--data data --resize 2x4")) == (3, 3)


def test_an_index_or_a_chosen_output(run):
    def both(model, scores):
        return model.add("ArgMax", scores, axis=1, outputs=["index"]), model.add("Neg", scores)

    write_model(then=both)
    write_folders("012")
    assert correct(run("--data data")) == (0, 3)
    assert run("--data data --scores index")["result"] == {TOP_1: 100, "num_subgraphs": 0}


def test_one_probability(cli, run):
    write_model((1, 1))
    np.savez("d.npz", x=[0.1, 0.9, 0.6], y=[0, 1, 0])
    assert correct(run("--data d.npz")) == (2, 3)
    np.savez("d.npz", x=[-3.0], y=[0])
    assert "sigmoid" in cli.error("eval m.onnx --data d.npz")


def test_a_limit_reaches_every_class_even_of_interleaved_data(run):
    np.savez("d.npz", images=pictures(np.arange(800) % 8), labels=np.arange(800) % 8)
    document = run("--data d.npz --limit 100")
    assert correct(document) == (100, 100)
    assert len(document["details"]["classes"]) == 8


@pytest.mark.parametrize(
    ("predict", "advice"),
    [
        (lambda truths: truths + 1, "it would be 100.0%: give --label-offset 1"),
        (lambda truths: 7 - truths, "in another order"),
        (lambda truths: truths * 0, "get class 0, so the preprocessing"),
        (lambda truths: np.random.default_rng(1).integers(0, 8, 210), "suspect the preprocessing"),
        (lambda truths: np.where(np.arange(210) < 105, truths, 7), None),
    ],
)
def test_accuracy_near_chance_is_explained(run, predict, advice):
    truths = np.arange(210) % 7
    np.savez("d.npz", images=pictures(predict(truths)), labels=truths)
    warnings = run("--data d.npz")["warnings"]
    assert [advice in warning for warning in warnings] == ([True] if advice else [])


def test_the_loss_and_its_gate(cli):
    write_offloadable_model()
    # In 8 bits, the last ten samples' two best scores become equal, and the first wins.
    images = pictures(np.arange(40) % 4 + 4).astype("f")
    images[30:, 0, 0] = 199.99
    np.savez("d.npz", images=images, labels=np.arange(40) % 4 + 4)
    command = "eval m.onnx --data d.npz --device AM68A --threads 1 -O accuracy_level=0"
    status, out, _ = cli.call(command, "--max-loss 24.9% --json")
    document = json.loads(out)
    top = document["metrics"][0]
    assert [top[side]["value"] for side in ("cpu", "offloaded", "loss")] == [100, 75, 25]
    assert (status, document["agreement"]["value"], document["result"][TOP_1]) == (1, 75, 75)
    assert [sample["position"] for sample in document["worst"]] == list(range(30, 40))
    assert "In 10 of the 10 samples that became wrong" in document["warnings"][-1]
    assert (document["calibration"]["source"], document["calibration"]["frames"]) == ("data", 20)
    text = cli.text(command, "--max-loss 25 -O advanced_options:calibration_frames=30")
    for words in ("CPU, measured", "AM68A, emulated", "30 frame(s) spread over", "Passed"):
        assert words in text


@pytest.mark.parametrize(
    ("flags", "broken", "obstacle"),
    [
        ("", 1, None),
        ("", 2, "only 14 of 16 samples can be read"),
        ("--scale=-1", 0, "no accuracy to lose"),
        ("-O tidl_offload=0", 0, "nothing is offloaded"),
    ],
)
def test_a_gate_does_not_pass_on_nothing(cli, flags, broken, obstacle):
    write_offloadable_model()
    write_folders("01234567", each=2)
    for index in range(broken):
        Path(f"data/{index}/0.png").write_bytes(b"")
    command = "eval m.onnx --data data --device AM68A --threads 1 --max-loss 1 --report r.html"
    status, out, _ = cli.call(command, flags)
    assert status == bool(obstacle)
    for text in (out, Path("r.html").read_text()):
        assert (obstacle or "Passed") in text


@pytest.mark.parametrize("is_emulated", [False, True])
def test_the_executable_says_whether_it_emulates(cli, is_emulated):
    class Program(Executable):
        executor = "a board" if is_emulated else "a board, and no emulator"

        def run(self, inputs):
            return [inputs[0].reshape(1, -1)]

    class Board(Backend):
        name = "board"

        def compile(self, graph, context, calibration):
            return Program()

    class Plugin:
        @hookimpl
        def xdl_backends(self):
            return [Board()]

    Program.is_emulated = is_emulated
    write_model()
    write_folders("01")
    document = evaluate("m.onnx", "data", backend="board", plugins=[Plugin()])
    assert document["sides"]["offloaded"]["basis"] == ("emulated" if is_emulated else "measured")


def test_a_flag_that_rewrites_the_model_leaves_the_cpus_side_alone(cli):
    write_offloadable_model()
    write_folders("01234567")
    Path("negate.py").write_text(_NEGATING_FLAG)
    command = "m.onnx --data data --device AM68A --threads 1"
    document = cli.json("--plugin negate.py eval", command, "--negate")
    assert document["details"]["correct"][TOP_1] == {"cpu": 8, "offloaded": 0}
    for name in ("eval", "compare"):
        assert any("--fix: " in note for note in cli.json(name, command, "--fix")["notes"])


def test_several_partitions_are_only_counted(cli):
    write_folders("01")
    model = OnnxBuilder()
    kernels = model.constant(np.eye(8, dtype="f").reshape(8, 1, 2, 4))
    scores = model.add("Conv", model.input("image", (1, 1, 2, 4)), kernels)
    model.save(Path("m.onnx"), model.add("Hardmax", model.add("Flatten", scores)))
    text = cli.text("eval m.onnx --data data --device AM68A --threads 1")
    assert "2 partitions: 'xdl check'" in text
    assert "Not taken by" not in text


def test_a_bundle_brings_its_preprocessing(cli):
    write_offloadable_model()
    np.savez("d.npz", images=200 - pictures(np.arange(8)), labels=np.arange(8))
    cli.text("compile m.onnx --device AM68A --calibration d.npz --mean 200 --scale -1 -o m.xdl")
    document = cli.json("eval m.xdl --data d.npz --max-loss 0")
    assert document["details"]["correct"][TOP_1] == {"cpu": 8, "offloaded": 8}
    assert document["calibration"]["source"] == "bundle"


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("", "--data"),
        ("--data nowhere", "does not exist"),
        ("--data data --max-loss 1", "--device"),
        ("--data data --max-loss nan --device AM68A", "percentage points"),
        ("--data data --limit 0", "from 1 up"),
        ("--data data --scores x", "'scores' 1x8"),
        ("--data data --task classification --decoder ssd", "has no --decoder"),
    ],
)
def test_bad_flags(cli, flags, advice):
    write_model()
    write_folders("0")
    assert advice in cli.error("eval m.onnx", flags)


def test_python_gives_the_commands_document(run):
    write_folders("012")
    steps = Preprocessing(scale=(-1.0,))
    document = evaluate("m.onnx", "data", preprocessing=steps, threads=1)
    assert json.loads(json.dumps(document)) == run("--data data --scale -1")
    assert correct(document) == (0, 3)
    with pytest.raises(xdl.UsageError, match="no --limt"):
        evaluate("m.onnx", "data", limt=1)


def test_an_archive_is_never_in_memory_whole(run):
    np.savez_compressed("d.npz", images=np.zeros((400, 200, 200), np.uint8), labels=[0] * 400)
    run("--data d.npz --limit 1")
    tracemalloc.start()
    try:
        assert correct(run("--data d.npz")) == (400, 400)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400 * 200 * 200 / 4


def test_a_better_normalisation_is_named_but_not_used(run):
    write_model(
        then=lambda model, scores: [
            model.add("Clip", scores, model.constant(np.float32(-1)), model.constant(np.float32(1)))
        ]
    )
    np.savez("d.npz", images=pictures(np.arange(40) % 8) + 20, labels=np.arange(40) % 8)
    document = run("--data d.npz")
    assert correct(document) == (5, 40)
    assert "with --mean 0 --scale 1/255: top-1 is then 100.0%" in document["warnings"][1]
    assert correct(run("--data d.npz --mean 0 --scale 1/255")) == (40, 40)


def test_a_detector_is_not_scored_as_a_classifier(cli):
    write_model(
        then=lambda model, scores: [
            scores,
            model.add("Reshape", scores, model.constant(np.array([1, 2, 4]))),
        ]
    )
    write_folders("0")
    assert "--task" in cli.error("eval m.onnx --data data")
    assert correct(cli.json("eval m.onnx --data data --task classification")) == (1, 1)
