"""The bar that a command shows on a terminal while it works, and nowhere else."""

from collections.abc import Iterator
from contextlib import contextmanager

from fed_common.progress import Progress


@contextmanager
def progress_bar(activity: str) -> Iterator[Progress]:
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(
        console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(activity, total=1)
        yield lambda done: bar.update(task, completed=done)
