"""`inspect` and `verify` on recipes. tests/audit shows each check failing on a faulty loader."""

import collections
import json
import shutil
from pathlib import Path

import pytest
from recipe_support import as_toml
from support import command, command_json, random_texts

import headrace

QUICK = "--time", "20ms"


@pytest.mark.parametrize("packing", ["best_fit", "whole", "bucket"])
def test_the_preview_is_what_the_run_reads(recipe, tmp_path, packing):
    recipe |= {"packing": packing, "steps": 900, "skips": [{"from_step": 10, "steps": 100}]}
    recipe["phases"] = [
        {"from_step": 400, "ramp_steps": 50, "weights": {"code": 2}, "global_batch": 8}
    ]
    recipe["sources"]["web"]["min_length"] = 20
    toml = as_toml(recipe, tmp_path)
    tokens, capacity = collections.Counter(), collections.Counter()
    for batch in headrace.Loader(toml):
        capacity[batch.step >= 400] += batch["labels"].size
        for segment in batch.segments:
            tokens[batch.step >= 400, segment.source] += segment.length
    preview = command_json("inspect", toml, "--step-time", "100ms")
    assert [(p["from_step"], p["steps"]) for p in preview["phases"]] == [(0, 300), (400, 500)]
    for late, phase in enumerate(preview["phases"]):
        read = tokens[late, "web"] + tokens[late, "code"]
        assert phase["fill"] == pytest.approx(read / capacity[late], abs=0.01)
        assert phase["bytes_per_second"] == pytest.approx(20 * read / phase["steps"], rel=0.01)
        for name, source in phase["sources"].items():
            assert source["tokens"] == pytest.approx(tokens[late, name], rel=0.01)
    code = preview["sources"][0]
    epochs = (tokens[0, "code"] + tokens[1, "code"]) / code["tokens"]
    assert code["epochs"] == pytest.approx(epochs, rel=0.01)
    assert (
        f"warning: source 'code' is repeated {code['epochs']:.0f} times"
        in command("inspect", toml).stdout
    )
    assert preview["method"]["digest"] == headrace.Loader(toml).method()["digest"]


@pytest.mark.parametrize(
    ("edit", "web", "kinds"),
    [
        ({"epochs": 2}, {}, set()),
        ({}, {}, {"repeated"}),
        ({"epochs": 1, "steps": 500}, {}, {"ends_early"}),
        ({"steps": 9, "phases": [{"from_step": 9, "seq_len": 8}]}, {}, {"phase_after_end"}),
        ({"steps": 9, "skips": [{"from_step": 9, "steps": 1}]}, {}, {"skip_after_end"}),
        ({"steps": 9}, {"weight": 0}, {"unread"}),
        ({"steps": 2}, {"max_length": 40}, {"filtered"}),
        ({"steps": 1, "seq_len": 100_000, "global_batch": 4}, {}, {"padding", "repeated_in_step"}),
    ],
)
def test_the_previews_warnings(recipe, tmp_path, edit, web, kinds):
    recipe["sources"]["web"] |= web
    warnings = command_json("inspect", as_toml(recipe | edit, tmp_path))["warnings"]
    assert {warning["kind"] for warning in warnings} == kinds


def test_the_cache_and_bandwidth_that_a_remote_source_needs(recipe, tmp_path, bucket):
    web = recipe["sources"]["web"]
    size = 2 * headrace.Dataset(web["path"]).tokens
    command("cp", "-r", web["path"], f"s3://{bucket}/web")
    web["path"] = f"s3://{bucket}/web"
    toml = as_toml(recipe, tmp_path)
    preview = command_json("inspect", toml, "--world-size", 16)
    (phase,) = preview["phases"]
    assert (preview["cache_bytes"], phase["rank_window_bytes"]) == (size, 2 * 2 * 2048)
    assert phase["remote_bytes_per_second"] == pytest.approx(0.7 * 16 * 64 * 2, rel=0.02)
    assert command_json("verify", toml, *QUICK)["ok"]


def failed(toml, *options):
    result = command_json("verify", toml, *QUICK, *options, status=1)
    assert result["ok"] is False
    return {check["name"]: check["detail"] for check in result["checks"] if not check["ok"]}


def test_a_sound_recipe_passes_every_check(recipe, tmp_path):
    recipe |= {"epochs": 3, "phases": [{"from_step": 20, "seq_len": 256, "balance": 4}]}
    toml = as_toml(recipe, tmp_path)
    result = command_json("verify", toml, *QUICK)
    names = "tokens masks labels positions documents mixture resume throughput"
    assert [(c["name"], c["ok"]) for c in result["checks"]] == [(n, True) for n in names.split()]
    assert "the same at 2, 8" in command("verify", toml, *QUICK).stdout
    assert set(failed(toml, "--min-throughput", 10**15)) == {"throughput"}


def test_an_edited_run_is_checked_from_its_state(recipe, tmp_path):
    loader = headrace.Loader(recipe)
    loader.seek(30)
    (tmp_path / "state.json").write_text(json.dumps(loader.state_dict()))
    shutil.rmtree(recipe["sources"].pop("code")["path"])
    toml = as_toml(recipe | {"global_batch": 6}, tmp_path)
    assert command_json("verify", toml, *QUICK, "--state", tmp_path / "state.json")["ok"]


def test_a_source_of_padding_fails_the_mixture(recipe, make_dataset, tmp_path):
    recipe["sources"]["tiny"] = {"path": make_dataset("tiny", ["hi"]).place}
    (detail,) = failed(as_toml(recipe, tmp_path)).values()
    assert "of the tokens, and its weight is" in detail


def test_damage_fails_whatever_the_recipe_would_mask(recipe, tmp_path):
    shard = Path(recipe["sources"]["web"]["path"], "shard-00000.bin")
    shard.write_bytes(bytes(shard.stat().st_size))
    toml = as_toml(recipe | {"on_error": "skip"}, tmp_path)
    assert command_json("verify", toml, status=1)["sources"]["web"]["ok"] is False
    assert "do not match" in command("verify", toml, "--no-checksums", status=1).stderr


def test_against_another_recipe(recipe, tmp_path):
    def against(edited):
        other = as_toml(edited, tmp_path, "other.toml")
        return command_json("verify", toml, *QUICK, "--against", other)["against"]

    recipe["steps"] = 500
    toml = as_toml(recipe, tmp_path)
    copy = shutil.copytree(recipe["sources"]["web"]["path"], tmp_path / "moved")
    moved = {"sources": recipe["sources"] | {"web": {"path": str(copy), "weight": 0.7}}}
    assert against(recipe | moved)["same"]
    command("verify", toml, *QUICK, "--against", tmp_path / "other.toml", "--expect-same")

    later = against(recipe | {"phases": [{"from_step": 333, "weights": {"web": 0.1}}]})
    assert (later["same"], later["first_step"]) == (False, 333)
    assert {"key": "phases.0.weights.web", "this": None, "other": 0.1} in later["settings"]
    assert set(failed(toml, "--against", tmp_path / "other.toml", "--expect-same")) == {"same"}

    whole = against(recipe | {"packing": "whole"})
    assert whole["settings"] == [{"key": "packing", "this": "best_fit", "other": "whole"}]
    assert (whole["first_step"], "from step 0.fill" in [e["key"] for e in whole["effects"]]) == (
        0,
        True,
    )
    assert (
        "differ from step 0"
        in command("verify", toml, *QUICK, "--against", tmp_path / "other.toml").stdout
    )
    assert against(recipe | {"steps": 400})["first_step"] == 400


def test_a_recipes_options_are_refused_for_a_dataset(recipe):
    web = recipe["sources"]["web"]["path"]
    assert ".toml" in command("verify", web, "--steps", 3, status=2).stderr
    assert ".toml" in command("inspect", web, "--world-size", 3, status=2).stderr


@pytest.mark.parametrize("seed", range(3))
def test_buckets_whose_sources_retire_pass(recipe, make_dataset, tmp_path, seed):
    web = {"path": make_dataset("few", random_texts(400, 60, seed)).place, "weight": 0.05}
    code = {"path": make_dataset("many", random_texts(9000, 60, seed)).place, "weight": 0.7}
    recipe |= {"seed": seed, "packing": "bucket", "epochs": 1, "sources": {"a": web, "b": code}}
    assert command_json("verify", as_toml(recipe, tmp_path), *QUICK)["ok"]


def test_a_phase_after_the_datas_end_counts_for_the_world_size(recipe, tmp_path):
    recipe |= {"epochs": 1, "phases": [{"from_step": 50_000, "global_batch": 4}]}
    toml = as_toml(recipe, tmp_path)
    assert command_json("verify", toml, *QUICK)["ok"]
    warnings = command_json("inspect", toml, "--world-size", 8)["warnings"]
    assert "world_size" in {warning["kind"] for warning in warnings}


def test_long_documents_that_are_repeated_are_warned_of(recipe, tmp_path):
    recipe |= {"epochs": 1, "long_documents": {"min_length": 250, "weight": 16}}
    warnings = command_json("inspect", as_toml(recipe, tmp_path))["warnings"]
    assert any("long documents of source 'code'" in warning["message"] for warning in warnings)
