"""Infilling scores in the evaluations of a transformers `Trainer`, or of one of TRL's."""

import inspect
from typing import Any

from fim._base.errors import FimError, missing_extra
from fim._base.options import method_takes_options
from infilling_eval._probe import BITS_PER_BYTE, END_BITS, CallbackArguments, Probe
from infilling_eval._score.metrics import RUNS_ON

try:
    import torch.distributed
    from transformers.integrations.deepspeed import is_deepspeed_zero3_enabled
    from transformers.trainer_callback import CallbackHandler, TrainerCallback
except ImportError:
    raise missing_extra("infilling_eval.trainer", "transformers") from None

__all__ = ["InfillingCallback"]


class InfillingCallback(TrainerCallback):  # type: ignore[misc]
    """Adds figures such as `eval_single_line_pass@1` to each evaluation, and leaves the training as it would be.

    Raises:
        FimError: A name or a setting is wrong, the tokenizer lacks the preset's tokens, or the sandbox does not work.
    """

    @method_takes_options(CallbackArguments)
    def __init__(self, **given: Any) -> None:
        self._probe = Probe(given)
        self._prefix = f"eval_{self._probe.name}_"
        self._tokenizer = self._probe.arguments.tokenizer
        if self._tokenizer is not None:
            self._probe.check(self._tokenizer)
        self._is_attached = False
        self._is_training = False
        self._by_step: dict[int, dict[str, float]] = {}  # the latest, since each of several datasets is an evaluation

    def on_init_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Checks what needs the trainer's model, tokenizer or arguments.

        Args:
            args: The trainer's arguments.
            state: Its state.
            control: Its control flags.
            kwargs: The rest of what it gives a callback.
        """
        self._attach(args)

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Makes those checks for a callback that was added later.

        Args:
            args: The trainer's arguments.
            state: Its state.
            control: Its control flags.
            kwargs: The rest of what it gives a callback.
        """
        self._attach(args)
        self._is_training = True
        self._by_step = {}

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Stops reusing a step's figures, since the weights may now change, as when the best ones are loaded.

        Args:
            args: The trainer's arguments.
            state: Its state.
            control: Its control flags.
            kwargs: The rest of what it gives a callback.
        """
        self._is_training = False

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Takes the figures, logs them, and adds them to the evaluation's metrics.

        Args:
            args: The trainer's arguments.
            state: Its state.
            control: Its control flags.
            kwargs: The rest of what it gives a callback.
        """
        self._attach(args)
        if self._is_training and state.global_step in self._by_step:
            kwargs["metrics"].update(self._by_step[state.global_step])
            return
        figures = self._shared_figures(args, kwargs["model"])
        self._by_step = {state.global_step: figures}
        kwargs["metrics"].update(figures)
        # The trainer has logged its own metrics by now, so these are an entry of their own.
        logs = figures | ({} if state.epoch is None else {"epoch": state.epoch})
        state.log_history.append(logs | {"step": state.global_step})
        _calling_handler().on_log(args, state, control, logs)

    def _attach(self, args: Any) -> None:
        """Moves this callback to the front of the trainer's, and checks the trainer's setup once."""
        handler = _calling_handler()
        # First, so that a callback such as early stopping finds the figures. The list in use is left alone.
        handler.callbacks = [self, *(callback for callback in handler.callbacks if callback is not self)]
        if self._is_attached:
            return
        if args.fsdp or is_deepspeed_zero3_enabled():
            raise FimError(
                "InfillingCallback needs the whole model in one process, and FSDP and ZeRO-3 divide it. Leave the "
                "callback out, and score saved checkpoints with `fim-eval run`."
            )
        best = "eval_" + str(args.metric_for_best_model).removeprefix("eval_")
        if best in (self._prefix + BITS_PER_BYTE, self._prefix + END_BITS) and args.greater_is_better:
            raise FimError(
                f"Fewer bits are better, and the trainer would keep the highest {best}. Set greater_is_better=False."
            )
        if best.removesuffix("_low").removesuffix("_high") == self._prefix + RUNS_ON and args.greater_is_better:
            raise FimError(
                f"Running on is a fault, and the trainer would keep the highest {best}. Set greater_is_better=False."
            )
        if self._tokenizer is None:
            self._tokenizer = getattr(handler.processing_class, "tokenizer", handler.processing_class)
        if self._tokenizer is None:
            raise FimError("InfillingCallback has no tokenizer. Give it tokenizer=, or the trainer processing_class=.")
        self._probe.check(self._tokenizer, handler.model)
        self._is_attached = True

    def _shared_figures(self, args: Any, model: Any) -> dict[str, float]:
        """Takes the figures in the first process. The others wait for them, or for its error."""
        if args.world_size == 1 or not torch.distributed.is_initialized():
            return self._figures(model)
        if args.process_index == 0:
            try:
                figures = self._figures(model)
            except Exception as error:
                torch.distributed.broadcast_object_list([None, repr(error)], src=0)
                raise
            torch.distributed.broadcast_object_list([figures, None], src=0)
            return figures
        message: list[Any] = [None, None]
        torch.distributed.broadcast_object_list(message, src=0)
        received, fault = message
        if fault:
            raise FimError(f"InfillingCallback failed in the first process: {fault}")
        return dict(received)

    def _figures(self, model: Any) -> dict[str, float]:
        return {self._prefix + name: value for name, value in self._probe.figures(model, self._tokenizer).items()}


def _calling_handler() -> Any:
    """Returns the trainer's handler from the stack, since a callback is given no other way to log."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), CallbackHandler):
        frame = frame.f_back
    if frame is None:
        raise FimError("InfillingCallback was not called by a trainer. Give it to one: Trainer(callbacks=[...]).")
    return frame.f_locals["self"]
