"""The Python modules that come with BMv2 and that courses' scripts import, written from closlab's own declarations.

They run in the course's Python, which may lack closlab and have an old protobuf. As BMv2's do, they need only
Apache's `thrift` and `protobuf`.
"""

from pathlib import Path
from pprint import pformat
from typing import Any

from thriftpy2.thrift import TType

from closlab.thrift import wire

_COPIED = Path(__file__).with_name("client")

# Each package, with its service's name and declarations. SimplePre's calls differ a little, and no v1model switch
# serves them, but clients import its exception.
_PACKAGES = {
    "bm_runtime/standard": ("Standard", wire.standard),
    "bm_runtime/simple_pre": ("SimplePre", wire.simple_pre_lag),
    "bm_runtime/simple_pre_lag": ("SimplePreLAG", wire.simple_pre_lag),
    "sswitch_runtime": ("SimpleSwitch", wire.simple_switch),
}

_TYPES = """\
from bm_runtime._declare import declare_types

declare_types(globals(), enums={enums}, structs={structs}, exceptions={exceptions})
"""

_SERVICE = """\
from bm_runtime._declare import declare_client

from .ttypes import *

Client = declare_client(globals(), {calls})
"""


def client_modules() -> dict[str, str]:
    """Returns the text of each module, by its path below a Python's folder of packages."""
    modules = {
        "bm_runtime/__init__.py": "",
        "bm_runtime/_declare.py": (_COPIED / "declare.py.in").read_text(),
        "bmpy_utils.py": (_COPIED / "bmpy_utils.py.in").read_text(),
        "p4/tmp/__init__.py": "",
        "p4/tmp/p4config_pb2.py": (_COPIED / "p4config_pb2.py.in").read_text(),
    }
    for package, (name, declared) in _PACKAGES.items():
        modules[f"{package}/__init__.py"] = f"__all__ = ['ttypes', {name!r}]\n"
        modules[f"{package}/ttypes.py"] = _types(declared.__thrift_meta__)
        modules[f"{package}/{name}.py"] = _service(getattr(declared, name, None))
    return modules


def _types(declared: dict[str, list[Any]]) -> str:
    structs = {each.__name__: _fields(each) for each in declared["structs"]}
    exceptions = {each.__name__: _fields(each) for each in declared["exceptions"]}
    enums = {each.__name__: dict(each._NAMES_TO_VALUES) for each in declared["enums"]}
    return _TYPES.format(enums=_literal(enums), structs=_literal(structs), exceptions=_literal(exceptions))


def _service(service: Any) -> str:
    names = service.thrift_services if service else ()
    calls = {
        name: [_fields(getattr(service, f"{name}_{part}")) for part in ("args", "result")] for name in names
    }
    return _SERVICE.format(calls=_literal(calls))


def _literal(value: object) -> str:
    return pformat(value, width=120, sort_dicts=False)


def _fields(struct: Any) -> list[tuple[int, str, Any]]:
    """Returns the number, name and type of each field."""
    return [
        (number, name, _type((kind, *details) if details else kind))
        for number, (kind, name, *details, _) in struct.thrift_spec.items()
    ]


def _type(declared: Any) -> Any:
    """Turns one of thriftpy2's types into the form that client/declare.py.in describes."""
    kind, detail = declared if isinstance(declared, tuple) else (declared, None)
    if kind == TType.STRUCT:
        return detail.__name__
    if kind == TType.LIST:
        return [_type(detail)]
    if kind == TType.MAP:
        return [_type(part) for part in detail]
    return {TType.STRING: "string", TType.BINARY: "binary"}.get(kind, kind)
