"""libmxkit.a built for the host, and called through ctypes as mxkit.h declares it."""

import ctypes
import re

import numpy as np
from support import ROOT, run_ok

from mxkit._files.writing import locked

_HEADER = re.sub(r"(?s)/\*.*?\*/", "", (ROOT / "kernels/mxkit/mxkit.h").read_text())
_SCALARS = {
    "size_t": ctypes.c_size_t,
    "unsigned": ctypes.c_uint,
    "uint64_t": ctypes.c_uint64,
    "float": ctypes.c_float,
    "const char*": ctypes.c_char_p,
} | dict.fromkeys(["int", *re.findall(r"typedef int (\w+);", _HEADER)], ctypes.c_int)
_STRUCTS = {}

ENUMS = {
    name.lower(): value
    for body in re.findall(r"enum \{(.*?)\}", _HEADER, re.DOTALL)
    for value, name in enumerate(re.findall(r"MXKIT_(\w+)", body))
}


def _declared(declaration):
    """The name and the ctypes type of a field or an argument."""
    if function := re.search(r"\(\*(\w+)\)", declaration):
        return function[1], ctypes.c_void_p
    kind, name = declaration.strip().rsplit(" ", 1)
    return name, ctypes.c_void_p if "*" in kind else (_SCALARS | _STRUCTS)[kind]


for _name, _body in re.findall(r"typedef struct (\w+) \{(.*?)\}", _HEADER, re.DOTALL):
    _fields = [_declared(each) for each in _body.split(";")[:-1]]
    _STRUCTS[_name] = type(_name, (ctypes.Structure,), {"_fields_": _fields})


def _in_c(value):
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    return ENUMS[value] if isinstance(value, str) else value


def struct(name, **fields):
    """Strings are enumerators. It keeps the arrays that it points to alive."""
    made = _STRUCTS[f"mxkit_{name}"](**{key: _in_c(value) for key, value in fields.items()})
    made.given = fields
    return made


def array_of(structs):
    made = (type(structs[0]) * len(structs))(*structs)
    made.given = structs
    return made


def changed(original, **fields):
    return struct(type(original).__name__.removeprefix("mxkit_"), **original.given | fields)


class Library:
    def __init__(self, name, parts):
        folder = ROOT / "build/host-c" / name
        self.archive = folder / "libmxkit.a"
        with locked(folder):
            settings = ["-DCMAKE_POSITION_INDEPENDENT_CODE=ON", "-DCMAKE_BUILD_TYPE=None"]
            settings += [f"-DMXKIT_C_PARTS={';'.join(parts)}", "-DCMAKE_CXX_FLAGS=-Wall -Werror"]
            run_ok(["cmake", "-S", ROOT / "kernels/mxkit/c", "-B", folder, *settings])
            run_ok(["cmake", "--build", folder])
            # The C compiler links it, so it can need nothing of the C++ library.
            whole = ["-Wl,--no-undefined,--whole-archive", "libmxkit.a", "-Wl,--no-whole-archive"]
            run_ok(["cc", "-shared", *whole, "-lm", "-o", "new.so"], cwd=folder)
            self._loaded = ctypes.CDLL(str((folder / "new.so").replace(folder / "libmxkit.so")))

    def kernel(self, *words):
        symbol = "_".join(["mxkit_detail", *map(str, words)]).replace("-", "_")
        return ctypes.addressof(ctypes.c_char.in_dll(self._loaded, symbol))

    def call(self, name, **given):
        """By the header's names for the arguments. One that is left out is null, or 0."""
        result, arguments = re.search(rf"(?m)^(.+) mxkit_{name}\(([^)]*)\);", _HEADER).groups()
        types = dict(map(_declared, re.sub(r"\s+", " ", arguments).split(",")))
        assert given.keys() <= types.keys()
        function = ctypes.CFUNCTYPE(_SCALARS[result], *types.values())(
            (f"mxkit_{name}", self._loaded)
        )
        values = (given.get(each, 0) for each in types)
        return function(
            *(
                ctypes.addressof(v) if isinstance(v, ctypes.Structure | ctypes.Array) else _in_c(v)
                for v in values
            )
        )
