"""data.yaml: how a site's own files map onto a study's words."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from fed_client.data.exclusions import Exclusions
from fed_common.errors import FedwardError
from fed_common.study.columns import Name, Patient
from fed_common.study.data import Outliers, TimeUnit
from fed_common.study.section import AnyCase, Section
from fed_common.study.spelling import column_key, refuse_repeats
from fed_common.study.yaml_file import read_yaml, validated

# Notepad adds .txt to a name, and Explorer hides that it did.
SITE_FILE_NAMES = ("data.yaml", "data.yml", "data.yaml.txt")

Texts = Annotated[tuple[str, ...], BeforeValidator(lambda x: [x] if isinstance(x, str) else x)]
"""A list, or its one entry without the brackets."""


class Dialect(Section):
    """What a table file cannot say about itself. Most need none of this."""

    header: tuple[str, ...] | None = Field(None, min_length=1)
    """The names of the columns, in order, for a file that has no header."""
    sheet: str | None = None
    """The sheet of an Excel workbook."""
    decimal: Annotated[Literal["point", "comma"], AnyCase] | None = None
    """The decimal mark, where a number such as 1,234 leaves it open."""
    encoding: str = "utf-8-sig"
    """The text encoding, such as cp1252 or utf-16."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(f"'{name}' is no text encoding; try cp1252 or utf-16") from None
        return name


class Column(Section):
    """The site's side of one column or variable that the study names."""

    name: Name | None = None
    """What the site calls it."""
    unit: Name | None = None
    """The unit that the site measures in."""
    factor: float | None = Field(None, gt=0)
    """What to multiply by to reach the study's unit, where that depends on the substance."""
    missing: Texts = ()
    """Codes that mean "not measured"."""
    map: dict[str, str] = Field(default_factory=dict)
    """The site's spellings, each with the study's category."""
    absent: bool = False
    """The site does not record it, so it is missing in every record."""

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, given: Any) -> Any:
        return {"name": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        refuse_repeats((*self.map, *self.missing))
        return self


class SiteLabel(Dialect):
    """Where the labels are and how they are spelled. The dialect is the label table's."""

    table: str | None = None
    """The label table, from the data folder. By default, a table there with the label column."""
    column: Name | None = None
    """The column that holds the label."""
    map: dict[str, str] = Field(default_factory=dict)
    """The site's spellings, each with a class or with a label that the study maps."""
    ignore: Texts = ()
    """Labels whose records are counted and left out."""

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        refuse_repeats((*self.map, *self.ignore))
        return self


class SiteFile(Dialect):
    format: Literal["1"] = "1"
    """The version of the data.yaml format."""
    reader: Name | None = None
    """A reader that this site has installed as a `fedward.readers` entry point."""
    files: Texts = ()
    """The only files or folders to read, with * for any text. By default, all."""
    exclude: Texts = ()
    """What to leave out: files and folders (with *), record ids, `patient ID` and `row N`."""
    columns: dict[Name, Column] = Field(default_factory=dict)
    """For a column or variable as the study names it, the site's name or more."""
    missing: Texts = ()
    """Codes that mean "not measured" in every feature."""
    outliers: Outliers | None = None
    """`missing` counts the odd number outside its range and reads it as not measured."""
    label: SiteLabel = SiteLabel()
    id: Name | None = None
    """The column that names a record or its file."""
    patient: Patient | None = None
    """Where patient ids are."""
    time_unit: TimeUnit | None = None
    """The unit of event times that are plain numbers."""
    time_format: str | None = None
    """How dates and times are written, such as %d/%m/%Y %H:%M. ISO 8601 needs none."""
    regions_in: Annotated[Literal["columns", "rows"], AnyCase] | None = None
    """How a time series lies, where it has as many time points as regions."""
    matrices: Annotated[Literal["pearson", "fisher-z"], AnyCase] = "pearson"
    """What ready connectivity matrices hold."""

    @model_validator(mode="after")
    def _one_entry_each(self) -> Self:
        refuse_repeats(self.columns, column_key)
        return self

    def column(self, name: str) -> Column:
        """The site's side of the column that the study calls `name`."""
        return self._columns_by_key.get(column_key(name), _AS_NAMED)

    @cached_property
    def _columns_by_key(self) -> dict[str, Column]:
        return {column_key(name): own for name, own in self.columns.items()}

    def name_of(self, name: str) -> str:
        return self.column(name).name or name

    @cached_property
    def exclusions(self) -> Exclusions:
        """One for all that read with this file, so that a survey can tell what matched nothing."""
        return Exclusions(self.exclude)

    @cached_property
    def label_dialect(self) -> Dialect:
        """The label table shares the site's encoding and decimal mark, but not its header."""
        given = self.label.model_dump(include=set(Dialect.model_fields), exclude_unset=True)
        return Dialect(**{"encoding": self.encoding, "decimal": self.decimal, **given})


_AS_NAMED = Column()


def data_folder(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def read_site_file(path: Path) -> SiteFile:
    """The data.yaml in the folder `path` or beside the file `path`. Without one, the defaults."""
    folder = data_folder(path)
    try:
        path.stat()
        found = sorted(file for file in folder.iterdir() if file.name.lower() in SITE_FILE_NAMES)
    except OSError as error:
        raise FedwardError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None
    if len(found) > 1:
        raise FedwardError(f"{folder} holds {found[0].name} and {found[1].name}.", "Keep one.")
    return validated(SiteFile, read_yaml(found[0]), str(found[0])) if found else SiteFile()
