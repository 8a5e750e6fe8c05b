"""`xdl eval` on segmenters, against IoU counted pixel by pixel."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.scripted_models import save_picture, save_scripted_model
from xdl_evaluation.segmentation.planes import find_plane

EVAL = "eval model.onnx --threads 1"
USUAL = "--data images --masks masks"
VOC = {0: (0, 0, 0), 1: (128, 0, 0), 2: (0, 128, 0), 7: (128, 128, 128), 255: (224, 224, 192)}
RANDOM = np.random.default_rng(0)
PREDICTED = RANDOM.choice([0, 1, 2, 5, 7], (6, 4, 8))
ENLARGED = PREDICTED.repeat(6, 1).repeat(5, 2)
TRUE = np.where(RANDOM.random(ENLARGED.shape) < 0.3, 255, ENLARGED)
TRUE = np.where(
    (RANDOM.random(TRUE.shape) < 0.3) | (TRUE == 5), RANDOM.choice([0, 1, 2], TRUE.shape), TRUE
)
TRUE[5] = np.where(ENLARGED[5] == 7, 7, 0)  # In VOC's colours, this one is all grey.
SCORES = np.eye(9)[PREDICTED] * 4 + RANDOM.normal(size=(6, 4, 8, 9)) / 4


def counted(true, predicted, ignored=(255,)):
    pairs = [at for at in zip(true.flat, predicted.flat, strict=True) if at[0] not in ignored]
    found = {value for pair in pairs for value in pair} - set(ignored)
    return {
        int(value): 100 * pairs.count((value, value)) / sum(value in pair for pair in pairs)
        for value in sorted(found)
    }


def as_palette(mask):
    image = Image.fromarray(mask.astype(np.uint8))
    image.putpalette(np.arange(768)[::-1].astype(np.uint8).tobytes())
    return image


FORMS = {
    "grey": lambda mask: Image.fromarray(mask.astype(np.uint8)),
    "palette": as_palette,
    "16 bits": lambda mask: Image.fromarray(mask.astype(np.uint16)),
    "grey as RGBA": lambda mask: Image.fromarray(mask.astype(np.uint8)).convert("RGBA"),
    "colours": lambda mask: Image.fromarray(np.uint8([[VOC[at] for at in row] for row in mask])),
}


def save(output=PREDICTED, masks=TRUE, form="grey", folders=("images", "masks"), ending=""):
    save_scripted_model("model.onnx", (16, 32), {"out": output})
    Path(folders[1]).mkdir(parents=True)
    for number, mask in enumerate(masks):
        save_picture(Path(folders[0], f"{number}.JPG"), number, (48, 80))
        FORMS[form](mask).save(Path(folders[1], f"{number}{ending}.png"))


def assert_scores(document, expected):
    assert {at["id"]: at["cpu"] for at in document["details"]["classes"]} == pytest.approx(expected)
    mean = document["metrics"][0]["cpu"]
    assert mean["value"] == pytest.approx(np.mean(list(expected.values())), abs=1e-9)
    assert mean["low"] <= mean["value"] <= mean["high"]


@pytest.mark.parametrize(
    ("form", "output"),
    [
        ("grey", PREDICTED),
        ("palette", SCORES),
        ("colours", SCORES.transpose(0, 3, 1, 2)),
        ("16 bits", PREDICTED[:, None] * 1.0),
        ("grey as RGBA", PREDICTED[..., None].astype(np.uint8)),
    ],
)
def test_iou_equals_a_count_of_pixels(cli, form, output):
    save(output, form=form)
    document = cli.json(EVAL, USUAL)
    assert_scores(document, counted(TRUE, ENLARGED))
    accuracy = 100 * (TRUE == ENLARGED).sum() / (TRUE != 255).sum()
    assert document["metrics"][1]["cpu"]["value"] == pytest.approx(accuracy)
    assert document["warnings"] == []


@pytest.mark.parametrize("data", ["voc", "voc/ImageSets/Segmentation/val.txt", "pairs.csv"])
def test_masks_are_found_where_data_sets_keep_them(cli, data):
    save(folders=("voc/JPEGImages", "voc/SegmentationClass"), ending="_mask")
    Path("voc/ImageSets/Segmentation").mkdir(parents=True)
    Path("voc/ImageSets/Segmentation/val.txt").write_text("0\n1\n2\n3\n4\n5\n")
    save_picture(Path("voc/JPEGImages/for detection only.jpg"), 0, (48, 80))
    lines = [f"voc/JPEGImages/{at}.JPG,voc/SegmentationClass/{at}_mask.png" for at in range(6)]
    Path("pairs.csv").write_text("\n".join(["image,mask", *lines]))
    document = cli.json(EVAL, "--data", data)
    assert_scores(document, counted(TRUE, ENLARGED))
    assert document["data"]["unreadable"] == []


def test_a_segmenter_of_one_answer_is_tried_with_other_normalisations(cli):
    save(np.concatenate([PREDICTED[:1] * 0, PREDICTED[1:]]), ENLARGED)
    assert "with no --mean or --scale" in cli.json(EVAL, USUAL, "--scale 1/255")["warnings"][-1]


def test_an_offset_and_other_ignored_values(cli):
    masks = np.where(TRUE == 255, 0, TRUE + 1)
    save(masks=masks)
    Path("names.txt").write_text("wall\nsky\n")
    flags = "--label-offset -1 --ignore 0,3 --labels names.txt"
    assert_scores(cli.json(EVAL, USUAL, flags), counted(masks, ENLARGED + 1, (0, 3)))
    assert "sky" in cli.text(EVAL, USUAL, flags)


@pytest.mark.parametrize("levels", [(-3, 0.2), (0.4, 0.6)])
def test_one_channel_against_black_and_white(cli, levels):
    save(np.take(levels, PREDICTED == 1)[:, None], masks=(TRUE == 1) * 255)
    assert_scores(cli.json(EVAL, USUAL), counted((TRUE == 1) * 1, (ENLARGED == 1) * 1))


def test_the_padding_is_not_scored(cli):
    save()
    bordered = np.pad(
        PREDICTED.repeat(6, 1).repeat(5, 2), ((0, 0), (8, 8), (0, 0)), constant_values=3
    )
    save_scripted_model("model.onnx", (40, 40), {"out": bordered})
    assert_scores(cli.json(EVAL, USUAL, "--letterbox centre"), counted(TRUE, ENLARGED))


def test_what_a_crop_cuts_off_is_not_scored(cli):
    save()
    save_scripted_model("model.onnx", (24, 24), {"out": ENLARGED[..., 8:32]})
    document = cli.json(EVAL, USUAL, "--resize 24")
    assert_scores(document, counted(TRUE[..., 8:32], ENLARGED[..., 8:32]))
    assert "crop" in document["warnings"][0]


def test_a_mask_of_the_stored_pixels_is_turned_upright(cli):
    save()
    save_picture(Path("images/0.JPG"), 0, (80, 48), orientation=6)
    FORMS["grey"](np.rot90(TRUE[0])).save("masks/0.png")
    assert_scores(cli.json(EVAL, USUAL), counted(TRUE, ENLARGED))


def test_bad_masks_are_named_and_counted(cli):
    save()
    Path("masks/2.png").unlink()
    Path("masks/3.png").write_bytes(b"\x89PNG")
    Image.new("L", (10, 40)).save("masks/4.png")
    Image.new("RGB", (40, 24), (1, 2, 3)).save("masks/5.png")
    document = cli.json(EVAL, USUAL)
    reasons = [at["reason"] for at in document["data"]["unreadable"]]
    for reason, part in zip(reasons, ["no mask", "Cannot read", "40x10", "#010203"], strict=True):
        assert part in reason
    assert_scores(document, counted(TRUE[:2], ENLARGED[:2]))


def test_what_is_set_wrongly_names_its_flag(cli):
    save(SCORES, folders=("images", "other"))
    assert "Give --masks" in cli.error(EVAL, "--data images")
    assert "own folder" in cli.error(EVAL, "--data images --masks images")
    given = "--data images --masks other --ignore"
    assert "--ignore cannot be" in cli.error(EVAL, given, "x")
    assert "no pixel" in cli.error(EVAL, given, "0,1,2,7,255")
    assert "up to 255" in cli.json(EVAL, given, "none")["warnings"][0]


@pytest.mark.parametrize(
    ("shape", "size", "is_last", "count"),
    [
        ((21, 65, 65), (513, 513), True, 21),
        ((128, 128, 150), (512, 512), False, 150),
        ((8, 16, 32), (16, 32), True, 8),
        ((8, 16, 32), (64, 128), True, 32),
        ((8, 16, 32), (64, 128), False, 8),
    ],
)
def test_the_axis_of_the_classes(shape, size, is_last, count):
    assert find_plane({"out": np.zeros((1, *shape))}, size, is_last).count == count
