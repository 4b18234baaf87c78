"""Where a corpus is and which part of it to use: one value of the spec's `corpora`."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
)

SYNTHETIC = "synthetic"

# Version 2.0.0 of emodb adds 281 takes that the listening test rejected.
PUBLISHED_VERSIONS = {"emodb": "1.4.1"}

Role = Literal["file", "speaker", "label", "start", "end", "duration", "channel"]
Keyword = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
Names = Annotated[list[str], BeforeValidator(lambda x: [x] if isinstance(x, str | int) else x)]


def _wrap_number(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


class CorpusSource(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    path: str
    """A folder, a manifest, a feature table, a name that audb publishes, or `synthetic`."""
    version: str | None = None
    """The version to download through audb."""
    layout: Keyword | None = None
    """What `path` is, where it should not be detected: `emodb`, `manifest`, `table`, ..."""
    subset: Keyword | None = None
    pattern: str | None = None
    """How paths give speaker and label, such as `{label}/{speaker}_*.wav`."""
    manifest: str | None = None
    """The speakers and labels of a feature table's rows."""
    audio: str | None = None
    """The folder that a manifest's paths start from, if it is not the manifest's own."""
    channel: Annotated[int, Field(ge=0)] | None = None
    """The channel to use, counted from 0, where no column names one. By default all are mixed."""
    microphone: Keyword = "d"
    """The last letter of the names of SmartKom's recordings."""
    sheet: str | None = None
    """Which sheet of a workbook, if several could be meant."""
    columns: dict[Role, str | None] = {}
    """The user's name for each of our columns, or null for none."""
    targets: Names = []
    """The ratings to predict, in place of classes."""
    ignore_columns: Names = []
    """Numeric columns of a feature table that are not features. Wildcards are allowed."""
    keep_columns: Names = []
    """Those that are features, though they look like counters or ratings."""
    missing_values: Annotated[list[float] | None, BeforeValidator(_wrap_number)] = None
    """The numbers that stand for a missing label or rating. By default they are detected."""
    labels: dict[str, str | None] = {}
    """Renames labels. Two with one new name are merged; null leaves a label out."""
    classes: Names | None = None
    """The labels to keep, after renaming."""
    speakers: Names | None = None
    exclude_speakers: Names = []
    exclude_files: Names = []
    skip_bad: bool = False
    """Leave out unusable utterances, and record which, rather than stop."""

    @field_validator("targets")
    @classmethod
    def _each_once(cls, targets: list[str]) -> list[str]:
        if len({target.casefold() for target in targets}) < len(targets):
            raise ValueError("name each rating once")
        return targets

    @property
    def is_published(self) -> bool:
        """Whether `path` can be a name for audb. A folder of that name comes first."""
        return self.version is not None or self.path.lower() in PUBLISHED_VERSIONS

    def relative_to(self, folder: Path) -> Self:
        """This source with its paths resolved against the folder of the spec that holds it."""
        path = folder / Path(self.path).expanduser()
        is_name = self.path == SYNTHETIC or (self.is_published and not path.exists())
        return self.model_copy(
            update={
                "path": self.path if is_name else str(path.absolute()),
                "manifest": self.manifest and str(folder / Path(self.manifest).expanduser()),
                "audio": self.audio and str(folder / Path(self.audio).expanduser()),
            }
        )
