"""Which of a data set's categories each of a model's classes stands for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from xdl import UsageError
from xdl_evaluation.detection.decoders.base import Numbering

ClassMap = dict[int, int]
"""From a model's class to a category's id."""

_COCO_BY_ID = """
    person bicycle car motorcycle airplane bus train truck boat trafficlight firehydrant - stopsign
    parkingmeter bench bird cat dog horse sheep cow elephant bear zebra giraffe - backpack umbrella
    - - handbag tie suitcase frisbee skis snowboard sportsball kite baseballbat baseballglove
    skateboard surfboard tennisracket bottle - wineglass cup fork knife spoon bowl banana apple
    sandwich orange broccoli carrot hotdog pizza donut cake chair couch pottedplant bed -
    diningtable - - toilet - tv laptop mouse remote keyboard cellphone microwave oven toaster sink
    refrigerator - book clock vase scissors teddybear hairdrier toothbrush
"""
_COCO_90 = _COCO_BY_ID.split()
_COCO_80 = [name for name in _COCO_90 if name != "-"]
_COCO_IDS = {name: number for number, name in enumerate(_COCO_90, 1) if name != "-"}
_SYNONYMS = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "tvmonitor": "tv",
    "hairdryer": "hairdrier",
}
_BACKGROUND = ("", "background", "unlabeled", "bg")
"""As keys. TFLite's label files begin with "???"."""


def _key(name: str) -> str:
    plain = re.sub(r"[\W_]", "", name.casefold())
    return _SYNONYMS.get(plain, plain)


def name_classes(labels: Sequence[str], numbering: Numbering) -> dict[int, str]:
    """Number the lines of a label file, with or without one for the background, as a model does."""
    if len(labels) > 1 and _key(labels[0]) in _BACKGROUND and len(labels) != numbering.count:
        labels = labels[1:]
    return dict(enumerate(labels, numbering.first))


def by_offset(categories: Mapping[int, str], offset: int) -> ClassMap:
    """Return the map in which a category's id is the class less `offset`."""
    return {number + offset: number for number in categories}


def by_name(categories: Mapping[int, str], names: Mapping[int, str]) -> ClassMap:
    """Return the map of the classes whose name is a category's, however it is spelt."""
    exact = {name: number for number, name in categories.items()}
    loose = {_key(name): number for number, name in categories.items() if _key(name)}
    found = {index: exact.get(name, loose.get(_key(name))) for index, name in names.items()}
    return {index: number for index, number in found.items() if number is not None}


def guess(categories: Mapping[int, str], numbering: Numbering) -> tuple[ClassMap, str]:
    """Return the map that a model's numbering suggests, and a description of it."""
    count, first = numbering.count, numbering.first
    if categories.keys() == set(_COCO_IDS.values()):
        categories = {number: name for name, number in _COCO_IDS.items()}
    coco_ids = [_COCO_IDS.get(_key(name)) for name in categories.values()]
    # A model trained on a few of COCO's classes counts them anew, and so does its data set.
    is_coco = coco_ids == list(categories) or (all(coco_ids) and len(coco_ids) == len(_COCO_80))
    if count is None and is_coco:
        count = len(_COCO_90) if numbering.has_gaps else len(_COCO_80)
    if any(coco_ids) and count in (len(_COCO_80), len(_COCO_90), len(_COCO_90) + 1):
        names = _COCO_80 if count == len(_COCO_80) else _COCO_90
        first += count - len(names)
        if all(coco_ids) or count != len(categories):
            found = by_name(categories, dict(enumerate(names, first)))
            return found, f"COCO's {len(names)}, with person as class {first}"
    if count in (None, len(categories)):
        return dict(enumerate(categories, first)), f"the categories in order, from class {first}"
    raise UsageError(
        f"The model has {count} classes, and the data {len(categories)} categories",
        "Name the model's classes with --labels FILE, or give --label-offset.",
    )


def find_better(
    used: ClassMap, categories: Mapping[int, str], pairs: Counter[tuple[int, int]]
) -> str | None:
    """Return a warning if another map would be right far more often.

    `pairs` counts the model's class with the category, wherever a sure box lies on an object.
    """
    remedies = {f"--label-offset {at}": by_offset(categories, at) for at in (-1, 0, 1)}
    remedies["--labels with COCO's 80 names"] = by_name(categories, dict(enumerate(_COCO_80)))
    remedies["--labels with COCO's 90 names"] = by_name(categories, dict(enumerate(_COCO_90)))

    def agreeing(class_map: ClassMap) -> int:
        return sum(pairs[pair] for pair in class_map.items())

    remedy = max(remedies, key=lambda flag: agreeing(remedies[flag]))
    now, better, total = agreeing(used), agreeing(remedies[remedy]), pairs.total()
    fault = f"Of {total} sure boxes on objects, {now} have the right class"
    if better - now > max(1, total // 10):
        return f"{fault}, and with {remedy}, {better} would."
    if total >= 5 and now < total / 4:
        return f"{fault}. Name the model's classes with --labels FILE."
    return None
