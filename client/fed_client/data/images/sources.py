"""Which files are images, by their content, and which of them make up one record."""

import gzip
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Literal

from PIL import Image, UnidentifiedImageError

from fed_client.data.images.picture import read_picture
from fed_client.data.images.scan import LEAVE_OUT, MAX_PIXELS, SHRINK, Scan
from fed_client.data.problems import NO_FIX, Problem
from fed_common.errors import FedwardError
from fed_common.progress import Progress
from fed_common.study.data import Images

if TYPE_CHECKING:
    from fed_client.data.images.dicom_series import Header

Format = Literal["picture", "nifti", "gzipped nifti", "dicom"]

_PICTURE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"GIF8")
_HEAD_BYTES = 352
# What is kept beside images. Anything else might be a scan, so it must read or be left out.
_PAPERS = {
    *(".csv", ".tsv", ".xlsx", ".xls", ".ods", ".txt", ".md", ".json", ".yaml", ".yml", ".xml"),
    *(".pdf", ".doc", ".docx", ".rtf", ".htm", ".html", ".log", ".ini", ".inf", ".bval", ".bvec"),
    *(".py", ".ipynb", ".sh", ".md5", ".sha256", ".lnk", ".url"),
}


@dataclass(frozen=True, slots=True)
class Source:
    """The files of one record, as paths below the data folder."""

    name: str
    files: tuple[str, ...]
    format: Format | Problem
    """Or why it has none, which matters only if the study wants the record."""
    patient: str = ""


def find_sources(
    root: Path, names: Sequence[str], progress: Progress
) -> tuple[list[Source], list[Problem]]:
    """The records in the order of `names`, and the files that belong to none."""
    sources: list[Source] = []
    problems: list[Problem] = []
    headers: dict[str, dict[str, Header]] = {}
    for done, name in enumerate(names):
        progress(done / len(names))
        try:
            with _explained():
                found = _format_of(root / name)
                if found == "dicom" and (header := _header(root / name)):
                    headers.setdefault(str(PurePosixPath(name).parent), {})[name] = header
                elif found and found != "dicom":
                    sources.append(Source(name, (name,), found))
                else:
                    problems.append(_not_an_image(name))
        except FedwardError as error:
            sources.append(Source(name, (name,), Problem(name, error.cause, error.hint)))
    for folder, in_folder in headers.items():
        sources += _dicom_sources(folder, in_folder)
    place = {name: index for index, name in enumerate(names)}
    return sorted(sources, key=lambda source: place[source.files[0]]), problems


def _not_an_image(name: str) -> Problem:
    return Problem(name, "is not an image, and is not used", NO_FIX, blocking=False)


def decode(root: Path, source: Source, spec: Images) -> Scan:
    """Raises FedwardError. nibabel and pydicom are imported only by a site that needs them."""
    if isinstance(source.format, Problem):
        raise FedwardError(source.format.cause, source.format.fix)
    paths = [root / name for name in source.files]
    with _explained():
        if source.format == "picture":
            return read_picture(paths[0], spec)
        if source.format == "dicom":
            from fed_client.data.images.dicom import read_dicom

            return read_dicom(paths, spec)
        from fed_client.data.images.nifti import read_gzipped_nifti, read_nifti

        return (read_nifti if source.format == "nifti" else read_gzipped_nifti)(paths[0], spec)


@contextmanager
def quiet_decoders() -> Iterator[None]:
    """Decoders warn of every odd header that they cope with. What they cannot, they raise."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"(PIL|pydicom|nibabel)\b")
        yield


@contextmanager
def _explained() -> Iterator[None]:
    again = f"Export or copy it again, or {LEAVE_OUT}."
    try:
        yield
    except (FedwardError, ImportError):
        raise
    except PermissionError as error:
        fix = "Give the account that runs fed-client the right to read it."
        raise FedwardError("may not be read by this user", fix) from error
    except Image.DecompressionBombError as error:
        raise FedwardError(f"is far past the limit of {MAX_PIXELS:,} pixels", SHRINK) from error
    except UnidentifiedImageError as error:
        cause = "is damaged, or is not JPEG, PNG, TIFF, BMP, NIfTI or DICOM"
        raise FedwardError(cause, f"Unpack, convert or replace it, or {LEAVE_OUT}.") from error
    except Exception as error:  # Decoders raise errors of every type on damaged files.
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        raise FedwardError(f"cannot be read: {reason}", again) from error


def _format_of(path: Path) -> Format | None:
    """None for a document. What nothing else claims is a picture, if only to fail as one."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    # A DICOM preamble may hold a TIFF header, so this comes first.
    if head[128:132] == b"DICM" or head[:2] in (b"\x08\0", b"\x02\0"):
        return "dicom"
    if head.startswith(_PICTURE_STARTS):
        return "picture"
    if _is_nifti(head):
        return "nifti"
    if head.startswith(b"\x1f\x8b"):
        with gzip.open(path) as unpacked:
            if _is_nifti(unpacked.read(_HEAD_BYTES)):
                return "gzipped nifti"
    suffix = path.suffix.lower()
    is_text = head != b"" and b"\0" not in head
    if (
        suffix in _PAPERS
        or path.with_suffix("").suffix.lower() in _PAPERS
        or (not suffix and is_text)
    ):
        return "picture" if head.startswith((b"BM", b"RIFF")) and not is_text else None
    if not head:
        raise ValueError("it is empty")
    return "picture"


def _is_nifti(head: bytes) -> bool:
    return head[344:348] == b"n+1\0" or head[4:8] == b"n+2\0"


def _header(path: Path) -> "Header | None":
    from fed_client.data.images.dicom_series import read_header

    return read_header(path)


def _dicom_sources(folder: str, headers: "dict[str, Header]") -> Iterator[Source]:
    """A series that has its folder to itself is named after it, any other after its first file."""
    from fed_client.data.images.dicom_series import volumes

    names = list(headers)
    records = volumes(list(headers.values()))
    for members in records:
        files = tuple(names[index] for index in members)
        fills_folder = len(records) == 1 and len(files) > 1 and folder != "."
        name = folder if fills_folder else min(files)
        yield Source(name, files, "dicom", headers[files[0]].patient or "")
