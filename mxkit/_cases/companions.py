"""What a launcher may read in a case's directory, beside the raw inputs."""

import re
from dataclasses import dataclass
from pathlib import Path

from mxkit._cases.directory import Contents, Manifest, write_case
from mxkit._errors import MxkitError
from mxkit._files.readmemh import stated_word_bits
from mxkit._files.writing import Staged, digest
from mxkit._wording import Notify

_INPUT_NAME = re.compile(r"(.+_)?input\.[a-z0-9]+")


@dataclass(frozen=True)
class Companions:
    """The hex copies of the case's files, and the input files that someone else put there."""

    as_hex: bool = False
    word_bits: int | None = None
    files: tuple[Path, ...] = ()

    @classmethod
    def of(cls, directory: Path) -> "Companions":
        own = Manifest(directory).hashes
        texts = (directory / name for name in own if name.endswith(".hex"))
        widths = {stated_word_bits(path) for path in texts if path.is_file()}
        others = (path for path in sorted(directory.iterdir()) if path.name not in own)
        files = [path for path in others if _INPUT_NAME.fullmatch(path.name) and path.is_file()]
        # Widths that differ are each tensor's own.
        return cls(bool(widths), widths.pop() if len(widths) == 1 else None, tuple(files))

    def check_room(self, directory: Path) -> None:
        for source in self.files:
            if (copy := directory / source.name).exists() and digest(copy) != digest(source):
                raise MxkitError(f"{copy} is not {source} and will not be replaced")

    def save(self, case: Contents, directory: Path, notify: Notify) -> None:
        """Writes the case with them."""
        self.check_room(directory)
        write_case(case, directory, notify, self.as_hex, self.word_bits)
        for source in self.files:
            if not (copy := directory / source.name).exists():
                Staged(copy, [source.read_bytes()]).publish()
