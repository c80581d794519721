"""The snippets of docs/adapters.md, and what importing an adapter costs."""

import re

import pytest
from adapter_support import forget_accelerator
from support import ROOT, python, random_texts

_BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/adapters.md").read_text(), re.M | re.S)
_PROGRAMS = [code for language, code in _BLOCKS if language == "python"]


@pytest.fixture
def in_the_guides_folder(make_dataset, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    make_dataset("data/web", random_texts(200, 150, seed=1))
    (recipe,) = (code for language, code in _BLOCKS if language == "toml")
    (tmp_path / "small.toml").write_text(recipe)
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
@pytest.mark.usefixtures("in_the_guides_folder", "megatron")
def test_the_snippets_for_pytorch(request):
    request.addfinalizer(forget_accelerator)
    names = {}
    exec("".join(code for code in _PROGRAMS if "import jax" not in code), names)
    assert names["trainer"].state.global_step == 4
    assert names["trainer"].train_dataset.stats()["batches"] == 4 + 2
    assert names["output"].isfinite().all()


_AGAINST_DOCUMENTS_ALONE = """
assert [shard.data.shape for shard in data["inputs"].addressable_shards] == [(4, 256)] * 2
assert train_step._cache_size() <= 2  # The first step's table is not yet on the mesh.
weights, losses = np.asarray(table, np.float64), []
for s in batch.segments:
    ids = batch["input_ids"][s.row, s.start : s.start + s.length]
    x = weights[ids]
    attention = np.tril(np.exp(x @ x.T / 4))
    logits = attention / attention.sum(1, keepdims=True) @ x @ weights.T
    losses += list(np.log(np.exp(logits).sum(1))[:-1] - logits[np.arange(s.length - 1), ids[1:]])
assert len(batch.segments) > 8
np.testing.assert_allclose(train_step(table, data)[1], np.mean(losses), rtol=1e-5)
"""


@pytest.mark.usefixtures("in_the_guides_folder")
def test_the_snippet_for_jax(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    (program,) = (code for code in _PROGRAMS if "import jax" in code)
    python(program + _AGAINST_DOCUMENTS_ALONE)


@pytest.mark.usefixtures("in_the_guides_folder")
def test_numpy_batches_need_no_framework():
    python("""
import sys, headrace
assert "headrace.hf" not in sys.modules
headrace.hf.flatten(next(headrace.Loader("small.toml")))
headrace.jax.arrays(next(headrace.Loader("small.toml", labels="shifted")))
assert not {"torch", "transformers", "accelerate", "jax", "megatron"} & set(sys.modules)
""")
