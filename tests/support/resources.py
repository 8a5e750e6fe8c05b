"""Things outside the repository. A test skips without them, unless XDL_REQUIRE_ALL is set."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CORPUS = Path(os.environ.get("XDL_CORPUS", ROOT.parent / "shared" / "corpus"))
BUILT_MODELS = Path(os.environ.get("XDL_BUILT_MODELS", ROOT / "build" / "models"))


def missing(what):
    if os.environ.get("XDL_REQUIRE_ALL"):
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}")


def corpus_file(relative):
    path = CORPUS / relative
    if not path.exists():
        missing("the model corpus (XDL_CORPUS)")
    return path


def model_file(name):
    """A model of the corpus, or one of the full-size ones that are built beside it."""
    for folder in (corpus_file("models"), BUILT_MODELS):
        if (folder / name).exists():
            return folder / name
    return missing("the full-size models (XDL_BUILT_MODELS)")


def program(name, *other_names):
    found = filter(None, map(shutil.which, (name, *other_names)))
    return next(found, None) or missing(f"the program {name}")
