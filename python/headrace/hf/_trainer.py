"""transformers' `Trainer`, fed by a loader."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.trainer_utils import get_last_checkpoint

from headrace import _layout
from headrace.errors import EndlessError, StateError, UsageError
from headrace.hf import _checks
from headrace.hf._evaluation import Evaluation
from headrace.hf._inputs import Inputs
from headrace.hf._steps import Steps
from headrace.torch._loader import Loader

# In trainer_state.json, so that it is written together with the trainer's step.
_KEY = "headrace"
_DEFAULT_EPOCHS = 3


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """A `Trainer` whose `train_dataset` is a `headrace.torch.Loader`. Its `eval_dataset` may be.

    Each of the loader's steps is one optimizer step, in `gradient_accumulation_steps` parts. The
    recipe decides the batch's size and, without `max_steps`, the run's length. Checkpoints hold the
    loader's state, and resume at any world size.

    Args:
        flatten: Whether to give flattened batches. By default, if the model uses flash attention.
        check_model: Whether to run `headrace.hf.check_model` before the first batch.
    """

    def __init__(
        self, *arguments: Any, flatten: bool | None = None, check_model: bool = True, **options: Any
    ) -> None:
        super().__init__(*arguments, **options)
        self._flatten = flatten
        self._model_is_unchecked = check_model
        self._first_state: dict[str, Any] | None = None
        self._steps: Steps | None = None
        self._has_labels: torch.Tensor | None = None  # Of the part being trained on.
        self._evaluation: Evaluation | None = None

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **options: Any) -> Any:
        """Without a checkpoint, each call starts where the loader stood before the first."""
        args, loader = self.args, self.train_dataset
        self._check(loader)
        if args.max_steps <= 0 and args.num_train_epochs not in (1, _DEFAULT_EPOCHS):
            raise UsageError("num_train_epochs does not repeat a recipe", "set its `epochs`")
        if args.auto_find_batch_size:
            raise UsageError(
                "auto_find_batch_size cannot change a recipe's batch",
                "raise gradient_accumulation_steps to use less memory",
            )
        checkpoint = resume_from_checkpoint or None
        if checkpoint is True:  # If there is none, transformers says so.
            checkpoint = get_last_checkpoint(args.output_dir)
        saved = None if checkpoint is None else self._saved_in(Path(checkpoint))
        if self._first_state is None:
            self._first_state = loader.state_dict()
        elif saved is None:
            loader.load_state_dict(self._first_state)
        self._steps = steps = Steps(loader, args, self._is_flat(), saved)
        if steps.planned <= 0:
            raise UsageError("the loader is at the end of its run", "seek(0) goes to its start")
        if steps.available is not None and steps.available < steps.planned:
            logging.getLogger("headrace").warning(
                "the recipe ends after %d of the %d max_steps", steps.available, steps.planned
            )

        given = args.max_steps, args.ignore_data_skip
        args.max_steps, args.ignore_data_skip = steps.planned, True
        self.callback_handler.callbacks.insert(0, steps)  # Before any that saves or logs.
        try:
            return super().train(checkpoint or resume_from_checkpoint, *arguments, **options)
        finally:
            args.max_steps, args.ignore_data_skip = given
            self.remove_callback(steps)
            steps.give_back()

    def _is_flat(self) -> bool:
        return _checks.wants_flat(self.model) if self._flatten is None else self._flatten

    def _check(self, loader: object) -> None:
        args = self.args
        _checks.check_loader(loader, self.accelerator, self.get_tp_size())
        if args.n_gpu > 1:
            raise UsageError(
                "DataParallel would divide the loader's batches again",
                "start a process for each GPU, with torchrun or accelerate launch",
            )
        if args.world_size > 1 and not args.average_tokens_across_devices:
            raise UsageError(
                "without average_tokens_across_devices, the loss would depend on the world size"
            )
        if not self.model_accepts_loss_kwargs and self.compute_loss_func is None:
            raise UsageError(
                f"{type(self.model).__name__} does not take num_items_in_batch, so labels in small"
                " micro-batches would weigh more",
                "pass a compute_loss_func",
            )

    def _check_model(self, model: torch.nn.Module) -> None:
        """Only once it is wrapped and placed can every kind of model be run."""
        if self._model_is_unchecked:
            own_loss = self.compute_loss_func is None and self.label_smoother is None
            _checks.check_model(model, flatten=self._is_flat(), loss=own_loss)
            self._model_is_unchecked = False

    def _saved_in(self, checkpoint: Path) -> dict[str, Any] | None:
        file = checkpoint / "trainer_state.json"
        state = json.loads(file.read_text()) if file.exists() else {}
        saved: dict[str, Any] | None = state.get("stateful_callbacks", {}).get(_KEY)
        if saved is None and not self.args.ignore_data_skip:
            raise StateError(
                f"{checkpoint} holds no Headrace loader's state",
                "with ignore_data_skip=True, training goes on from where the loader stands",
            )
        return saved

    def _save_checkpoint(self, *arguments: Any, **options: Any) -> None:
        if self._steps is not None:
            self.state.stateful_callbacks[_KEY] = self._steps.saved()
        super()._save_checkpoint(*arguments, **options)

    def _load_callback_state(self) -> None:
        self.state.stateful_callbacks.pop(_KEY, None)
        super()._load_callback_state()

    def get_train_dataloader(self) -> Steps:
        if self._steps is None:
            raise UsageError("the training data is read by train()", "iterate over the loader")
        return self._steps

    def get_total_train_batch_size(self, args: Any) -> int:
        """For the log, and the samples in a second: the recipe's rows before any phase."""
        return int(self.train_dataset.method()["edits"][-1]["global_batch"])

    def num_examples(self, dataloader: Any) -> int:
        if isinstance(dataloader, Steps):
            return dataloader.planned * self.get_total_train_batch_size(self.args)
        return int(super().num_examples(dataloader))

    def get_batch_samples(
        self, epoch_iterator: Iterator[Inputs], num_batches: int, device: torch.device
    ) -> tuple[list[Inputs], Any]:
        self._check_model(self.model_wrapped)
        parts, labels = super().get_batch_samples(epoch_iterator, num_batches, device)
        if not parts:  # Or it would ask again for each step up to `max_steps`.
            self.control.should_epoch_stop = True
        # A step may have no label at all.
        return parts, None if labels is None else labels.clamp(min=1)

    def training_step(self, model: Any, inputs: Inputs, *arguments: Any, **options: Any) -> Any:
        self._has_labels = (inputs["labels"] != _layout.IGNORED).any()
        try:
            return super().training_step(model, inputs, *arguments, **options)
        finally:
            self._has_labels = None

    def compute_loss(self, *arguments: Any, **options: Any) -> Any:
        """A blank part must not add an auxiliary loss, such as a router's."""
        loss = super().compute_loss(*arguments, **options)
        return loss if self._has_labels is None else loss * self._has_labels

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(data, str):
            data = self.eval_dataset[data]
        if not isinstance(data, Loader):
            return super().get_eval_dataloader(eval_dataset)
        if data.steps is None:
            raise EndlessError("the evaluation is endless", "give its recipe `steps` or `epochs`")
        if data is self.train_dataset:
            raise UsageError("evaluation would move the training loader", "open another for it")
        if self.compute_metrics is not None:
            raise UsageError(
                "evaluation on a Headrace loader gives only the loss",
                "for compute_metrics, pass an ordinary dataset",
            )
        self._check(data)
        return Evaluation(data, self.args.gradient_accumulation_steps, self._is_flat())

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(dataloader, Evaluation):
            return super().evaluation_loop(dataloader, *arguments, **options)
        self._evaluation = dataloader
        try:
            output = super().evaluation_loop(dataloader, *arguments, **options)
        finally:
            self._evaluation = None
        name = f"{options.get('metric_key_prefix', 'eval')}_loss"
        metrics = output.metrics | {name: dataloader.mean_loss(self.accelerator)}
        return output._replace(metrics=metrics, num_samples=dataloader.rows)

    def prediction_step(self, model: Any, inputs: Inputs, *arguments: Any, **options: Any) -> Any:
        if self._evaluation is None:
            return super().prediction_step(model, inputs, *arguments, **options)
        self._check_model(model)
        one = torch.ones((), device=self.args.device)
        with torch.no_grad(), self.compute_loss_context_manager():
            loss = self.compute_loss(model, self._prepare_inputs(inputs), num_items_in_batch=one)
        self._evaluation.add(loss)
        return None, None, None
