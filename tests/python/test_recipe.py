import pytest
from support import command, take

import headrace

RECIPE = """\
seed = 1
seq_len = 16
global_batch = 4
packing = "best_fit"

[sources.web]
path = "web"
weight = 0.7

[[phases]]
from_step = 5
weights = { web = 2 }
"""


@pytest.fixture
def path(make_dataset, tmp_path):
    make_dataset("web", ["some text", "and some more"])
    return tmp_path / "recipe.toml"


def test_a_recipe_as_people_save_it(path):
    path.write_text(RECIPE)
    clean = take(headrace.Loader(path), 8)
    untidy = RECIPE.replace("best_fit", "Best-Fit").replace("= 16", "= 1.6e1  # tokens")
    path.write_text("\n" + untidy.rstrip(), encoding="utf-8-sig", newline="\r\n")
    assert take(headrace.Loader(path), 8) == clean
    path.write_text(RECIPE, encoding="utf-16")
    with pytest.raises(headrace.InputError, match="UTF-16"):
        headrace.Loader(path)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("seq_len", "seqlen", r":2: seqlen is not a known key\nhint: did you mean 'seq_len'"),
        ("global_batch", "Global_Batch_Size", "did you mean 'global_batch'"),
        ("weight =", "wieght =", r":8: sources\.web\.wieght .*\n.*'weight'"),
        ("[sources.", "[source.", "did you mean 'sources'"),
        ("best_fit", "bestfit", r":4: packing .*\n.*'best_fit'"),
        ("web = 2", "wbe = 2", r":12: .*wbe is not one of the sources\n.*'web'"),
        ("0.7", "-1", r":8: .*cannot be negative"),
        ("0.7", "0", "every source a weight of 0"),
        ("0.7", "nan", "must be a number"),
        ("0.7", '"0.7"', "must be a number, not the string '0.7'"),
        ("web = 2", "web = 0", r"phases\[0\] gives every source a weight of 0"),
        ("= 16", "= 0", ":2: seq_len must be a whole number from 1"),
        ("seq_len = 16", "", "lacks the key 'seq_len'"),
        ("seed = 1", "epochs = 1.5", "whole number"),
        ("seed = 1", "seed = 1979-05-27", "is a date"),
        ("seed = 1", "seed = ", ":1: not TOML"),
        ("seed = 1", "seed\u00e9 = 1", ":1: not TOML"),
        ('"web"', "\u201cweb\u201d", ":7: not TOML"),
        ("seed = 1", "a" + ".a" * 100_000 + " = 1", "dots"),
        ("seed = 1", "a = " + "[" * 100_000, "not TOML"),
        ("weights = { web = 2 }", "ramp_steps = 3", "needs weights"),
        ("2 }", "2 }\nramp_steps = 9\n[[phases]]\nfrom_step = 6", "must be 14 or more"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_recipe_names_the_line_and_the_cause(path, old, new, complaint):
    path.write_text(RECIPE.replace(old, new))
    with pytest.raises(headrace.InputError, match=rf"recipe\.toml.*(?s:.*){complaint}"):
        headrace.Loader(path)


def test_a_missing_source_is_named(path):
    path.write_text(RECIPE.replace('"web"', '"gone"'))
    assert "source 'web': " in command("inspect", path, status=1).stderr


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (
            {"rank": 0, "world_size": 3},
            "global_batch is 16, which the world size 3 does not divide",
        ),
        ({"rank": 2, "world_size": 2}, "rank must be below world_size"),
        ({"rank": -1, "world_size": 2}, "rank must be a whole number"),
        ({"world_size": 2}, "needs a rank"),
        ({"labels": "next"}, "labels must be"),
        ({"memory": "lots"}, "not a size"),
    ],
)
def test_wrong_arguments(recipe, options, complaint):
    with pytest.raises(headrace.UsageError, match=complaint):
        headrace.Loader(recipe, **options)


def test_a_later_phase_that_the_world_does_not_divide_fails_at_the_start(recipe):
    recipe["phases"] = [{"from_step": 9, "global_batch": 6}, {"from_step": 20, "global_batch": 8}]
    loader = headrace.Loader(recipe, rank=0, world_size=4)
    with pytest.raises(headrace.UsageError, match="is 6 from step 9"):
        next(loader)
    loader.seek(20)
    assert next(loader)["input_ids"].shape == (2, 64)
