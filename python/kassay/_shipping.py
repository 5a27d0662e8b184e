"""Sends functions to a worker process: lambdas, closures, local classes and Triton kernels too.

The worker imports their modules again, since a module may look for a GPU as it loads. What a test
has changed in its own modules since then is sent along, or the worker would judge other code.
"""

import ast
import contextlib
import ctypes
import functools
import gc
import importlib
import importlib.machinery
import importlib.util
import io
import pickle
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

_INSTALLED = (sysconfig.get_path("stdlib"), str(Path(__file__).parent))


@dataclass(frozen=True)
class Parcel:
    contents: bytes
    places: dict[str, tuple[str | None, list[str] | None]]  # of modules: the file and the path
    changes: dict[tuple[str, str], bytes]  # by module and name
    torch_libraries: list[str]


def _own_modules() -> dict[str, types.ModuleType]:
    found = {}
    for name, module in list(sys.modules.items()):
        # multiprocessing gives the main module a second name.
        if type(module) is not types.ModuleType or module is sys.modules["__main__"]:
            continue
        file = vars(module).get("__file__")
        if isinstance(file, str) and not file.startswith(_INSTALLED) and "-packages" not in file:
            found[name] = module
    return found


def _is_loading(module: types.ModuleType) -> bool:
    return bool(getattr(module.__spec__, "_initializing", False))


def _home_of(function: types.FunctionType) -> types.ModuleType | None:
    """Its module, if a worker can import that without running into this very call."""
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    if module is None or vars(module) is not function.__globals__ or module.__name__ == "__main__":
        return None
    return module if "__file__" in vars(module) and not _is_loading(module) else None


def _function(
    code: types.CodeType, module: str, cells: tuple[types.CellType, ...], more: dict[str, Any]
) -> types.FunctionType:
    scope = vars(importlib.import_module(module))
    scope.update(more)
    return types.FunctionType(code, scope, closure=cells)


def _empty_cell() -> types.CellType:
    return types.CellType()


def _set_all(target: object, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def _member(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def _is_extension(value: Any) -> bool:
    return type(value) is types.ModuleType and str(vars(value).get("__file__")).endswith(".so")


def _from_file(name: str, file: str) -> types.ModuleType:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _path_in_torch_ops(value: Any) -> str | None:
    kind = type(value).__name__
    if kind == "_OpNamespace":
        return str(value.name)
    return "" if kind == "_Ops" else str(value) if kind.startswith("OpOverload") else None


def _homes_of_custom_ops(path: str) -> list[str]:
    """The modules that define those under this path of torch.ops."""
    ops = importlib.import_module("torch._library.custom_ops").OPDEFS
    functions = [
        one._init_fn
        for name, one in ops.items()
        if name.split("::")[:1] == path.split(".")[:1] or not path
    ]
    homes = [_home_of(one) for one in functions if isinstance(one, types.FunctionType)]
    return sorted({one.__name__ for one in homes if one is not None})


def _torch_op(path: str, homes: list[str]) -> Any:
    for home in homes:
        importlib.import_module(home)
    names = filter(None, path.split("."))
    return functools.reduce(getattr, names, importlib.import_module("torch").ops)


def _jit(kind: Any, function: Any, options: dict[str, Any]) -> Any:
    return kind(function, **options)


@dataclass(eq=False)
class _Cell:
    """Stands for a closure's cell, so that functions which share one still do."""

    cell: types.CellType

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _empty_cell, (), {"cell_contents": self.cell.cell_contents}, None, None, _set_all
        except ValueError:
            return _empty_cell, ()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, members: Mapping[int, tuple[str, str]]) -> None:
        super().__init__(file)
        self.members = members
        self.cells: dict[int, _Cell] = {}

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self.members:
            return _member, self.members[id(value)]
        kind = type(value)
        if kind is types.FunctionType and (home := _home_of(value)) is not None:
            return self.in_module(value, home)
        if _is_extension(value):
            if sys.modules.get(value.__name__) is not value:
                return _from_file, (value.__name__, value.__file__)
        elif kind is types.BuiltinFunctionType and value.__module__ is not None:
            known = sys.modules.get(value.__module__)
            if getattr(known, value.__name__, None) is value:
                return _member, (value.__module__, value.__name__)
            # PyTorch loads an extension that it has built, and does not enter it in sys.modules.
            for module in filter(_is_extension, gc.get_objects() if known is None else ()):
                if vars(module).get(value.__name__) is value:
                    return getattr, (module, value.__name__)
        elif kind is ctypes.CDLL:
            return ctypes.CDLL, (value._name,)
        elif kind.__module__ == "torch._ops" and (path := _path_in_torch_ops(value)) is not None:
            return _torch_op, (path, _homes_of_custom_ops(path))
        elif kind.__module__ == "triton.runtime.jit" and hasattr(value, "raw_src"):
            names = ("do_not_specialize", "do_not_specialize_on_alignment", "debug", "noinline")
            options = {name: vars(value)[name] for name in names if name in vars(value)}
            return _jit, (kind, value.fn, options)
        return super().reducer_override(value)

    def in_module(self, function: types.FunctionType, home: types.ModuleType) -> Any:
        if getattr(home, function.__qualname__, None) is function:
            return NotImplemented
        closure = function.__closure__ or ()
        cells = tuple(self.cells.setdefault(id(cell), _Cell(cell)) for cell in closure)
        # pytest has rewritten the asserts of its code, which now use these.
        more = {name: value for name, value in vars(home).items() if name.startswith("@")}
        names = ("name", "qualname", "module", "defaults", "kwdefaults", "annotations", "dict")
        attributes = {f"__{name}__": getattr(function, f"__{name}__") for name in names}
        arguments = function.__code__, home.__name__, cells, more
        return _function, arguments, attributes, None, None, _set_all


_COMPUTED = object()


@dataclass(frozen=True)
class _Named:
    """What `def` or `from … import` binds."""

    name: str


@functools.lru_cache(maxsize=4096)
def _first_values(file: str) -> dict[str, Any]:
    """For each name that a module's top level binds: a literal, a _Named or _COMPUTED."""
    found: dict[str, Any] = {}
    try:
        statements = ast.parse(Path(file).read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return {"*": _COMPUTED}
    for statement in statements:
        bound: dict[str, Any] = {}
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            bound[statement.name] = (
                _COMPUTED if statement.decorator_list else _Named(statement.name)
            )
        elif isinstance(statement, ast.ImportFrom):
            bound = {one.asname or one.name: _Named(one.name) for one in statement.names}
        else:
            value = _COMPUTED
            if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None:
                with contextlib.suppress(ValueError, TypeError):
                    value = ast.literal_eval(statement.value)
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    bound[node.id] = value
                elif isinstance(node, ast.alias):
                    bound[node.asname or node.name] = _COMPUTED
            if len(bound) > 1:
                bound = dict.fromkeys(bound, _COMPUTED)
        found |= {name: _COMPUTED if name in found else one for name, one in bound.items()}
    return found


def _changed_in(module: types.ModuleType) -> Iterator[tuple[str, Any]]:
    if not str(module.__file__).endswith(".py"):
        return
    first_values = _first_values(module.__file__)
    for name, value in list(vars(module).items()):
        first = first_values.get(name, _COMPUTED)
        if name.startswith("__"):
            continue
        if name not in first_values:
            is_changed = "*" not in first_values and type(value) in (bool, int, float, str)
        elif isinstance(first, _Named):
            is_function = isinstance(value, types.FunctionType | functools.partial)
            is_changed = is_function and getattr(value, "__qualname__", None) != first.name
        else:
            is_changed = first is not _COMPUTED and (
                type(value) is not type(first) or repr(value) != repr(first)
            )
        if is_changed:
            yield name, value


def pack(contents: Any) -> Parcel:
    modules = _own_modules()
    loading = [module for module in modules.values() if _is_loading(module)]
    ready = {name: module for name, module in modules.items() if module not in loading}
    changed = {(home, name): one for home in ready for name, one in _changed_in(ready[home])}
    # Whatever a module makes as it loads, such as a compiled function, the worker makes for itself.
    members = {
        id(value): (home, name)
        for home, module in ready.items()
        for name, value in list(vars(module).items())
        if (callable(value) or _is_extension(value))
        and (home, name) not in changed
        and _first_values(module.__file__).get(name) is _COMPUTED
    }

    def dumps(value: Any) -> bytes:
        file = io.BytesIO()
        _Pickler(file, members).dump(value)
        return file.getvalue()

    changes = {}
    for module in loading:
        cloudpickle.register_pickle_by_value(module)
    try:
        for place, value in changed.items():
            # What cannot be sent is most likely a cache, which the worker fills for itself.
            with contextlib.suppress(Exception):
                changes[place] = dumps(value)
        sent = dumps(contents)
    except Exception as error:
        raise ValueError(
            f"the function cannot be sent to a worker process: {error}. Make what it holds at the "
            "top level of a module other than the running script, or inside the function itself."
        ) from error
    finally:
        for module in loading:
            cloudpickle.unregister_pickle_by_value(module)
    places: dict[str, tuple[str | None, list[str] | None]] = {}
    for name, module in ready.items():
        path = vars(module).get("__path__")
        places[name] = module.__file__, None if path is None else list(path)
        while name := name.rpartition(".")[0]:
            places.setdefault(name, (None, []))
    libraries = sorted(sys.modules["torch"].ops.loaded_libraries) if "torch" in sys.modules else []
    return Parcel(sent, places, changes, libraries)


class _Finder:
    """For modules that no folder of sys.path holds, such as those that pytest imports by file."""

    def __init__(self, parcel: Parcel) -> None:
        self.places = parcel.places

    def find_spec(self, name: str, *others: object) -> importlib.machinery.ModuleSpec | None:
        if name not in self.places:
            return None
        file, path = self.places[name]
        if file is None:
            return importlib.machinery.ModuleSpec(name, None, is_package=True)
        return importlib.util.spec_from_file_location(name, file, submodule_search_locations=path)


def unpack(parcel: Parcel) -> Any:
    sys.meta_path.append(_Finder(parcel))
    contents = pickle.loads(parcel.contents)
    for (module, name), value in parcel.changes.items():
        if module in sys.modules:
            setattr(sys.modules[module], name, pickle.loads(value))
    if parcel.torch_libraries:
        ops = importlib.import_module("torch").ops
        # A module may have built and loaded its own copy by now.
        names = {Path(file).name for file in ops.loaded_libraries}
        for file in parcel.torch_libraries:
            if Path(file).name not in names:
                ops.load_library(file)
    return contents
