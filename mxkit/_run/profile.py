"""What a `-march` says of a core."""

import re
from dataclasses import dataclass

_MARCH = re.compile(r"rv(32|64)([a-z][a-z0-9]*)((?:_[a-z0-9]+)*)")
VECTORS = ("zve32x", "zve32f", "zve64x", "zve64f", "zve64d", "v")
"""From the smallest to the largest."""
_ALWAYS_THERE = ("zve", "zvl", "zicsr", "zifencei")


@dataclass(frozen=True)
class Profile:
    xlen: int
    vectors: str
    """One of `VECTORS`. Code without any runs on `v` too."""
    least_vlen: int
    others: tuple[str, ...]
    """Further extensions, which QEMU may need to be told of."""
    has_vectors: bool = True

    @staticmethod
    def parse(march: str) -> "Profile":
        if not (found := _MARCH.fullmatch(march)):
            raise ValueError("an ISA string, such as rv64gcv or rv32imafc_zve32f")
        names = [re.sub(r"[0-9]+p[0-9]+$", "", each) for each in found[3].split("_")[1:]]
        letters = found[2] + "".join(each for each in names if each[:1] not in "zsx")
        implied = ["v"] * ("v" in letters) + ["zve64f"] * ({"zve32f", "zve64x"} <= set(names))
        named = [each for each in VECTORS if each in names + implied]
        vectors = named[-1] if named else "v"
        promised = [int(each) for each in re.findall(r"_zvl([0-9]{1,5})b", march)]
        others = (
            each for each in names if each[:1] in "zsx" and not each.startswith(_ALWAYS_THERE)
        )
        least = max([128 if vectors == "v" else 64, *promised])
        return Profile(int(found[1]), vectors, least, tuple(others), bool(named))

    @property
    def has_vector_floats(self) -> bool:
        return not self.vectors.endswith("x")

    def supersets(self) -> list[str]:
        """The kinds of vector unit that run its code, its own first."""
        larger = VECTORS[VECTORS.index(self.vectors) :]
        return [each for each in larger if not (self.has_vector_floats and each.endswith("x"))]
