"""A site's list of records for one study, with their inputs: a folder that needs nothing else."""

import json
from pathlib import Path

import numpy as np

from fed_client.data.disk_rows import DiskRows, chunks
from fed_client.data.records import Records
from fed_common.errors import FedwardError
from fed_common.files import private_folder, replacing, write_whole

FORMAT = 1
_LIST = "manifest.json"
_INPUTS = "inputs.bin"


def has_manifest(folder: Path) -> bool:
    return (folder / _LIST).is_file()


def save_manifest(records: Records, folder: Path) -> None:
    private_folder(folder)
    # The list goes first and comes back last, so it never describes another list's inputs.
    (folder / _LIST).unlink(missing_ok=True)
    rows, _ = records.views()
    with replacing(folder / _INPUTS) as file:
        for chunk in chunks(records.inputs, rows):
            file.write(np.ascontiguousarray(chunk).data)
    sample = records.inputs[rows[:1]]
    listed = {
        "format": FORMAT,
        "shape": sample.shape[1:],
        "dtype": sample.dtype.str,
        "ids": records.ids,
        "labels": records.labels.tolist(),
        "patients": records.patients,
        "groups": records.groups.tolist(),
        "subgroups": records.subgroups.T.tolist(),
        "view_counts": records.view_counts.tolist(),
        "columns": records.columns,
        "twins": None if records.twins is None else records.twins.tolist(),
    }
    write_whole(folder / _LIST, json.dumps(listed).encode())


def load_manifest(folder: Path) -> Records:
    restore = "Restore the site's state folder from a backup, or withdraw from the study."
    try:
        listed = json.loads((folder / _LIST).read_bytes())
        stored = (folder / _INPUTS).stat().st_size
    except (OSError, ValueError) as error:
        raise FedwardError(f"The manifest in {folder} cannot be read: {error}", restore) from error
    if listed["format"] != FORMAT:
        raise FedwardError(
            f"The manifest in {folder} has format {listed['format']}; this Fedward reads {FORMAT}.",
            "Finish the study with the version of Fedward that began it.",
        )
    inputs = DiskRows(folder.resolve() / _INPUTS, tuple(listed["shape"]), listed["dtype"])
    counts = np.array(listed["view_counts"], np.int64)
    if stored != int(counts.sum()) * inputs.row_bytes:
        raise FedwardError(f"{inputs.path} is not as long as its manifest says.", restore)
    subgroups = np.array(listed["subgroups"], np.int64)
    return Records(
        ids=listed["ids"],
        labels=np.array(listed["labels"], np.int64),
        patients=listed["patients"],
        groups=np.array(listed["groups"], np.int64),
        subgroups=subgroups.reshape(len(subgroups), len(counts)).T,
        inputs=inputs,
        first_view=np.cumsum(counts) - counts,
        view_counts=counts,
        columns=listed["columns"],
        twins=None if listed["twins"] is None else np.array(listed["twins"], np.int64),
    )
