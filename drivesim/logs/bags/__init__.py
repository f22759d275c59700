"""ROS 1, ROS 2 and MCAP recordings. See docs/reference/bags.md."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_data_path

from drivesim.errors import InputError
from drivesim.logs.folder import entries
from drivesim.logs.log import Log, Source

if TYPE_CHECKING:
    from drivesim.logs.bags.survey import Survey

FORMATS = {".bag": "ROS 1 bag", ".db3": "ROS 2 bag", ".mcap": "MCAP"}
MAPPING_SUFFIX = ".drivesim.toml"


@dataclass(frozen=True)
class Bag:
    path: Path  # a file, or the folder of a ROS 2 bag
    files: tuple[Path, ...]
    mapping: Path | None = None  # that the user named

    @cached_property
    def _survey(self) -> Survey:
        from drivesim.logs.bags.survey import survey  # which needs rosbags

        return survey(self.path, self.files)

    def _places(self) -> list[Path]:
        """Where its mapping may be: with the bag, or, as that may be read-only, among the user's own data."""
        if self.mapping:
            return [self.mapping]
        beside = self.path / MAPPING_SUFFIX[1:] if self.path.is_dir() else Path(f"{self.path}{MAPPING_SUFFIX}")
        key = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:8]
        return [beside, user_data_path("drivesim") / "bags" / f"{self.path.name[:60]}-{key}.toml"]

    def _existing(self) -> Path | None:
        return next(filter(os.path.lexists, reversed(self._places())), None)

    def write_mapping(self) -> Path:
        """The mapping in use, which is drafted only if there is none."""
        from drivesim.logs.bags.draft_text import draft_text

        if existing := self._existing():
            return existing
        text, fault = draft_text(self._survey), ""
        for path in self._places():
            try:
                _create(path, text)
                return path
            except OSError as error:
                fault = f"{path}: cannot be written: {error.strerror or error}"
        raise InputError(f"{fault}; name another place for the mapping with --mapping")

    def read(self) -> Log:
        from drivesim.logs.bags.reader import read_bag

        if self.mapping and not self.mapping.is_file():
            raise InputError(f"{self.mapping}: there is no such mapping file; `drivesim inspect` writes one")
        return read_bag(self._survey, self._existing())


def _create(path: Path, text: str) -> None:
    """Never over another file, and never in part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("x", encoding="utf-8", errors="replace")
    try:
        with file:
            file.write(text)
    except BaseException:
        path.unlink()
        raise


@dataclass(frozen=True)
class BagSource(Source):
    bag: Bag

    @classmethod
    def of(cls, bag: Bag) -> BagSource:
        return cls(bag.path.name, bag.path.stem, bag.read, bag)

    def mapped_by(self, mapping: Path) -> BagSource:
        return self.of(replace(self.bag, mapping=mapping))


def _bag(path: Path) -> Bag | None:
    """A ROS 2 bag is the files in its folder. The names in its metadata are not followed."""
    if not path.is_dir():
        return Bag(path, (path,)) if path.suffix.lower() in FORMATS else None
    if not os.path.exists(path / "metadata.yaml"):  # noqa: PTH110 - Path.exists raises in a folder such as lost+found
        return None
    files = tuple(file for name, file in entries(path).items() if name.endswith((".db3", ".mcap")))
    packed = tuple(file for name, file in entries(path).items() if name.endswith((".db3.zstd", ".mcap.zstd")))
    return Bag(path, files or packed) if files or packed else None


def find(path: Path) -> list[Source]:
    bags = [own] if (own := _bag(path)) else filter(None, map(_bag, entries(path).values()))
    return [BagSource.of(bag) for bag in bags]
