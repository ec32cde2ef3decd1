"""What the caller sees of long work: warnings, the progress bar, and each round."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

# The seconds before a bar appears.
BAR_DELAY = 0.5


class GBDTWarning(UserWarning):
    """Something that you should know about an input or a model."""


class Progress(NamedTuple):
    """A round that has just ended. The scores are absent while a search tries its candidates."""

    round: int
    rounds: int
    metric: str | None
    train_score: float | None
    validation_score: float | None


Callback = Callable[[Progress], object]


def warn(messages: Iterable[str]) -> None:
    """Warns at the first line outside this package."""
    level, frame, package = 1, sys._getframe(), Path(__file__).parent
    while frame.f_back and Path(frame.f_code.co_filename).parent == package:
        level, frame = level + 1, frame.f_back
    for message in messages:
        warnings.warn(message, GBDTWarning, stacklevel=level)


@contextmanager
def progress_bar(is_wanted: bool | None) -> Iterator[Callable[..., None] | None]:
    """A function that shows a round. By default there is one only in a terminal or a notebook."""
    if is_wanted is None:
        is_wanted = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not is_wanted:
        yield None
        return
    from tqdm import tqdm

    with tqdm(unit=" rounds", delay=BAR_DELAY, leave=False) as bar:

        def show(*facts: Any) -> None:
            progress = Progress(*facts)
            if (score := progress.validation_score) is not None:
                bar.set_postfix_str(f"validation {progress.metric} {score:.5g}", refresh=False)
            elif (score := progress.train_score) is not None:
                bar.set_postfix_str(f"train {progress.metric} {score:.5g}", refresh=False)
            bar.total = progress.rounds
            bar.update(progress.round - bar.n)

        yield show


@contextmanager
def watchers(callbacks: Iterable[Callback], progress: bool | None) -> Iterator[dict[str, Any]]:
    """The arguments by which the native training reports its rounds."""
    functions = list(callbacks)

    def on_round(*facts: Any) -> bool:
        answers = [function(Progress(*facts)) for function in functions]
        return any(answers)

    with progress_bar(progress) as show:
        yield {"on_round": on_round if functions else None, "on_progress": show}
