"""Trainer and Accelerate, against plain SGD on whole batches."""

import json

import pytest
import torch
import torch.distributed as dist
import transformers
from accelerate import Accelerator
from adapter_support import (
    RATE,
    SHAPES,
    as_if_launched,
    assert_same,
    forget_accelerator,
    llama,
    plainly_trained,
    weights,
    whole_run,
)
from support import random_texts
from torch_support import on_ranks

import headrace.hf
import headrace.torch
from headrace.torch import Loader


@pytest.fixture(autouse=True)
def own_accelerator():
    yield
    forget_accelerator()


@pytest.fixture
def short(recipe):
    return recipe | SHAPES["padded"] | {"global_batch": 4, "steps": 6}


def arguments(folder, **options):
    usual = {"optim": "sgd", "learning_rate": RATE, "max_grad_norm": 0, "use_cpu": True}
    usual |= {"logging_steps": 1, "save_steps": 2, "report_to": "none", "disable_tqdm": True}
    return transformers.TrainingArguments(str(folder), **usual | options)


def trainer_of(recipe, folder, *callbacks, model=None, flatten=None, **options):
    args = arguments(folder, **options)
    return headrace.hf.Trainer(
        model or llama(),
        args,
        train_dataset=Loader(recipe),
        callbacks=list(callbacks),
        flatten=flatten,
    )


def logged(trainer, key="loss"):
    return [entry[key] for entry in trainer.state.log_history if key in entry]


def on(event, step, action):
    """A callback that acts once, when the trainer has made `step` steps."""
    actions = [action]

    def handle(self, args, state, control, **others):
        if state.global_step == step and actions:
            actions.pop()(control)

    return type("Acting", (transformers.TrainerCallback,), {event: handle})()


@pytest.mark.parametrize(
    ("shape", "parts", "flatten"),
    [("packed", 1, False), ("padded", 2, True), ("buckets", 3, False), ("buckets", 5, True)],
)
def test_each_step_is_one_optimizer_step(short, tmp_path, shape, parts, flatten):
    recipe = short | SHAPES[shape] | {"global_batch": 4, "skips": [{"from_step": 1, "steps": 1}]}
    batches = whole_run(recipe)
    assert len(batches) == 5
    assert (len({batch.seq_len for batch in batches}) > 1) == (shape == "buckets")
    trainer = trainer_of(recipe, tmp_path, gradient_accumulation_steps=parts, flatten=flatten)
    expected, losses = plainly_trained(batches, 5)
    assert trainer.train().global_step == 5
    assert_same(weights(trainer.model), expected)
    assert_same(logged(trainer), losses)
    assert (trainer.args.max_steps, trainer.args.ignore_data_skip) == (-1, False)


def test_flash_attention_gets_flattened_batches(short):
    for attention, rows in ("sdpa", 4), ("flash_attention_2", 1):
        model = llama()
        model.config._attn_implementation = attention
        feed = headrace.hf.Feed(Accelerator(cpu=True), model, Loader(short), check_model=False)
        inputs = next(feed)
        assert (len(inputs["labels"]), "cu_seq_lens_q" in inputs) == (rows, rows == 1)


def test_a_resume_is_bit_for_bit_and_reads_only_what_is_left(short, tmp_path):
    del short["steps"]
    options = {"max_steps": 6, "optim": "adamw_torch", "gradient_accumulation_steps": 2}
    options |= {"learning_rate": 0.01, "restore_callback_states_from_checkpoint": True}
    unbroken = trainer_of(short, tmp_path, model=llama(attention_dropout=0.5), **options)
    unbroken.train()
    for checkpoint, left in (tmp_path / "checkpoint-2", 4), (True, 0):
        resumed = trainer_of(short, tmp_path, model=llama(1, attention_dropout=0.5), **options)
        resumed.train(checkpoint)
        assert torch.equal(weights(resumed.model), weights(unbroken.model))
        assert (resumed.train_dataset.stats()["batches"], resumed.train_dataset.step) == (left, 6)
        assert logged(resumed, "epoch")[:6] == logged(unbroken, "epoch")[:6]


def test_a_step_that_was_read_and_not_trained_on_is_not_counted(short, tmp_path):
    expected, _ = plainly_trained(whole_run(short), 6)
    # As the trainer's checkpoint on SIGTERM does.
    save = on("on_pre_optimizer_step", 3, lambda _: first._save_checkpoint(first.model, None))
    stop = on("on_substep_end", 5, lambda control: setattr(control, "should_training_stop", True))
    first = trainer_of(short, tmp_path, save, stop, gradient_accumulation_steps=2)
    assert first.train().global_step == first.train_dataset.step == 5
    for step in 3, 4:
        resumed = trainer_of(short, tmp_path / "resumed")
        resumed.train(tmp_path / f"checkpoint-{step}")
        assert_same(weights(resumed.model), expected)


def test_a_skip_is_saved_and_leaves_the_schedule_alone(short, tmp_path):
    batches = whole_run(short)
    expected, _ = plainly_trained(batches[:1] + batches[2:], 6)
    first = trainer_of(short, tmp_path, on("on_step_end", 1, lambda _: first.train_dataset.skip(1)))
    first.train()
    assert (tmp_path / "checkpoint-5").exists()
    resumed = trainer_of(short, tmp_path)
    assert resumed.train(tmp_path / "checkpoint-2").global_step == 5
    for trainer in first, resumed:
        assert_same(weights(trainer.model), expected)


def test_the_recipe_may_end_first_and_training_may_start_again(short, tmp_path, caplog):
    trainer = trainer_of(short, tmp_path, max_steps=10**12, save_strategy="no")
    trainer.train_dataset.seek(4)
    assert [trainer.train().global_step for _ in range(2)] == [2, 2]
    assert "the recipe ends after 2 of the 1000000000000 max_steps" in caplog.text


def test_a_step_with_no_label_harms_no_weight(recipe, make_dataset, tmp_path):
    letters = make_dataset("letters", ["a"] * 500, eos=False)
    recipe |= {"steps": 1, "sources": {"letters": {"path": letters.place}}}
    trainer = trainer_of(recipe, tmp_path, logging_nan_inf_filter=False)
    assert trainer.train().training_loss == 0
    assert torch.equal(weights(trainer.model), weights(llama()))
    assert_same(accelerated(recipe, tmp_path, 2), weights(llama()))


def mean_loss(model, recipe):
    batches = whole_run(recipe)
    with torch.no_grad():
        total = sum(model(**b, use_cache=False, num_items_in_batch=1).loss for b in batches)
    return float(total / sum((batch["labels"] != -100).sum() for batch in batches))


def test_evaluation_on_a_loader_and_on_a_dataset(short, tmp_path):
    held_out = short | {"seed": 9, "steps": 2}
    ordinary = [{"input_ids": [1, 2, 3], "labels": [1, 2, 3]}]
    trainer = headrace.hf.Trainer(
        llama(),
        arguments(tmp_path, eval_strategy="steps", eval_steps=3, gradient_accumulation_steps=3),
        train_dataset=Loader(short),
        eval_dataset={"packed": Loader(held_out), "ordinary": ordinary},
    )
    trainer.train()
    assert_same(weights(trainer.model), plainly_trained(whole_run(short), 6)[0])
    assert_same(logged(trainer, "eval_packed_loss")[1], mean_loss(trainer.model, held_out))
    assert len(logged(trainer, "eval_ordinary_loss")) == 2
    with pytest.raises(headrace.UsageError, match="would move the training loader"):
        trainer.evaluate(trainer.train_dataset)
    del held_out["steps"]
    with pytest.raises(headrace.UsageError, match="endless"):
        trainer.evaluate(Loader(held_out))


def test_what_the_trainer_refuses(short, tmp_path):
    def train(loader=None, model=None, kind=headrace.hf.Trainer, **options):
        args = arguments(tmp_path, **options)
        kind(model or llama(), args, train_dataset=loader or Loader(short)).train()

    bloom = transformers.BloomForCausalLM(transformers.BloomConfig(vocab_size=257))
    sliced = Loader(short, labels="shifted", context_rank=0, context_size=2)
    for message, options in {
        "takes unshifted labels": {"loader": Loader(short, labels="shifted")},
        "rank 0 of 1, but its loader is rank 1 of 2": {"loader": Loader(short, 1, 2)},
        "must be a headrace.torch.Loader": {"loader": headrace.Loader(short)},
        "context or sequence parallelism": {"loader": sliced},
        "does not repeat a recipe": {"num_train_epochs": 2},
        "auto_find_batch_size": {"auto_find_batch_size": True},
        "lets a packed document see": {"model": bloom},
        "use headrace.hf.Trainer": {"kind": transformers.Trainer},
    }.items():
        with pytest.raises(headrace.UsageError, match=message):
            train(**options)


def test_a_checkpoint_of_other_data_is_refused(short, tmp_path):
    trainer_of(short, tmp_path, max_steps=2).train()
    with pytest.raises(headrace.StateError, match="seed"):
        trainer_of(short | {"seed": 6}, tmp_path).train(True)
    file = tmp_path / "checkpoint-2/trainer_state.json"
    state = json.loads(file.read_text())
    del state["stateful_callbacks"]["headrace"]
    file.write_text(json.dumps(state))
    with pytest.raises(headrace.StateError, match="holds no Headrace loader's state"):
        trainer_of(short, tmp_path).train(True)
    trainer = trainer_of(short, tmp_path, ignore_data_skip=True, max_steps=3)
    assert (trainer.train(True).global_step, trainer.train_dataset.step) == (3, 1)


def accelerated(recipe, folder, parts, *, save_after=None, resume=False):
    """The weights after a run. `save_after` counts micro-batches."""
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=parts)
    model = llama(seed=resume)
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), RATE))
    feed = headrace.hf.Feed(accelerator, model, Loader(recipe))
    if resume:
        accelerator.load_state(str(folder))
    for count, inputs in enumerate(feed, 1):
        with accelerator.accumulate(model):
            accelerator.backward(model(**inputs).loss)
            optimizer.step()
            optimizer.zero_grad()
        if count == save_after:
            accelerator.save_state(str(folder))
    return weights(model)


@pytest.mark.parametrize("save_after", [6, 7])
def test_accelerate_resumes_with_other_micro_batches(short, tmp_path, save_after):
    recipe = short | SHAPES["buckets"]
    expected, _ = plainly_trained(whole_run(recipe))
    assert_same(accelerated(recipe, tmp_path, 3, save_after=save_after), expected)
    assert_same(accelerated(recipe, tmp_path, 4, resume=True), expected)


def both_on_two_ranks(recipe, folder):
    as_if_launched()
    results = {}
    trainer = trainer_of(recipe, folder / "two", gradient_accumulation_steps=2)
    trainer.train()
    results["trainer"], results["losses"] = weights(trainer.model), logged(trainer)
    results["evaluation"] = trainer.evaluate(Loader(recipe))["eval_loss"]
    trainer = trainer_of(recipe, folder / "resumed", model=llama(1), flatten=True)
    trainer.train(folder / "one/checkpoint-2")
    results["resumed trainer"] = weights(trainer.model)

    with pytest.raises(headrace.UsageError, match="differ in their recipe"):
        trainer_of(recipe | {"seed": dist.get_rank()}, folder).train()
    with pytest.raises(headrace.UsageError, match="average_tokens_across_devices"):
        trainer_of(recipe, folder, average_tokens_across_devices=False).train()
    with pytest.raises(headrace.UsageError, match="0 of 2, but its loader is rank 0 of 1"):
        headrace.hf.Feed(trainer.accelerator, llama(), Loader(recipe, 0, 1))

    results["feed"] = accelerated(recipe, folder / "feed-two", 2, save_after=4)
    results["resumed feed"] = accelerated(recipe, folder / "feed-one", 1, resume=True)
    return results


def test_two_ranks_train_and_resume_as_one_does(recipe, make_dataset, tmp_path):
    few = make_dataset("few", random_texts(32, 90, seed=3))
    recipe |= SHAPES["padded"] | {"global_batch": 4, "epochs": 1}
    recipe["sources"] = {"few": {"path": few.place}}
    batches = whole_run(recipe)
    assert len(batches) > 3
    assert not list(Loader(recipe, 1, 2))[-1].segments
    decayed, losses = plainly_trained(batches, len(batches))
    constant, _ = plainly_trained(batches)
    one = trainer_of(recipe, tmp_path / "one")
    one.train()
    accelerated(recipe, tmp_path / "feed-one", 3, save_after=6)

    for results in on_ranks(2, both_on_two_ranks, recipe, tmp_path):
        assert_same(results["losses"], losses)
        assert_same(results["evaluation"], mean_loss(one.model, recipe))
        for name, expected in ("trainer", decayed), ("feed", constant):
            assert_same(results[name], expected)
            assert_same(results[f"resumed {name}"], expected)

    resumed = trainer_of(recipe, tmp_path / "again", model=llama(1), gradient_accumulation_steps=4)
    resumed.train(tmp_path / "two/checkpoint-2")
    assert_same(weights(resumed.model), decayed)
    assert_same(accelerated(recipe, tmp_path / "feed-two", 4, resume=True), constant)
