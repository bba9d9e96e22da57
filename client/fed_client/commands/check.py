"""`fed-client check`: is this site's data fit for a study?"""

from pathlib import Path
from typing import Annotated

import typer

from fed_client.commands.progress_bar import progress_bar
from fed_common.command import JSON, SET, STUDY


def check(
    study: STUDY,
    data: Annotated[Path, typer.Option(help="The folder or table that holds the records.")],
    settings: SET = None,
    sheet: Annotated[
        Path, typer.Option(help="Where to put the sheet of images as the model will see them.")
    ] = Path("check-sheet.png"),
    labels: Annotated[
        bool, typer.Option(help="Without labels, only check that the records can be read.")
    ] = True,
    state: Annotated[
        Path | None,
        typer.Option(help="The site's state folder, to keep the decoded images for the study."),
    ] = None,
    json: JSON = False,
) -> None:
    """Check, offline, that your data fits a study, and list every problem with its fix.

    Example: fed-client check brain-tumor --data /mri
    """
    import tempfile

    from fed_client.data.fitness import assess
    from fed_client.data.fitness_text import print_fitness
    from fed_common.errors import FedwardError
    from fed_common.files import private_folder
    from fed_common.study.load import load_study

    contract = load_study(study, settings or ())
    with (
        tempfile.TemporaryDirectory(prefix="fedward-") as scratch,
        progress_bar("Reading") as progress,
    ):
        fitness = assess(
            contract,
            data,
            private_folder(state) / "cache" if state else Path(scratch),
            sheet,
            labelled=labels,
            progress=progress,
        )
    print_fitness(fitness, as_json=json)
    if not fitness.fit:
        raise FedwardError(
            f"The data is not yet fit for the study {contract.name}.",
            "Put the problems above right, and check again.",
        )
