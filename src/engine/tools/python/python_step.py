"""Runs one step's code and describes how it ended."""

import atexit
import binascii
import datetime
import functools
import importlib
import json
import math
import os
import re
import site
import sys
import types
import uuid
from collections.abc import Callable, Mapping

FILENAME = "<step>"
BODY = "__step__"
KEEP_RETURN = "__keep_return__"
CO_VARKEYWORDS = 0x08
CO_COROUTINE = 0x80
MISSPELLING_RATIO = 0.82
# A key as the encoder writes a number, a boolean or None.
CONVERTED_KEY = re.compile(r'"(?:-?\d[\d.e+-]*|true|false|null)": ')
IMPORTED = {"datetime": datetime, "json": json, "os": os, "sys": sys, "uuid": uuid}
# Types whose `str()` is the whole value.
TEXT_TYPES = {
    "datetime": ("date", "time", "timedelta"),
    "decimal": ("Decimal",),
    "fractions": ("Fraction",),
    "ipaddress": ("IPv4Address", "IPv6Address", "IPv4Network", "IPv6Network"),
    "numpy": ("longdouble",),
    "pandas": ("Period", "Interval"),
    "pathlib": ("PurePath",),
    "uuid": ("UUID",),
}

# `__main__` is about to name the step, and the server's functions need their module to stay alive.
server = sys.modules["__main__"]


def answer(message):
    request = json.loads(message, parse_float=parse_float)
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    namespace = vars(module)
    try:
        try:
            ended = {"result": run(request, namespace)}
        except SystemExit as stop:
            ended = {"result": namespace.get("result"), "exit": exit_status(stop.code)}
        reply = encode(ended)
    except BaseException as error:
        reply = encode({"error": describe(error, request["code"])})
    finish(namespace)
    return reply


def run(request, namespace):
    prepare_process(request)
    namespace.update(names_for(request))
    main_call: dict = {}
    namespace[KEEP_RETURN] = functools.partial(keep_return, main_call)
    exec(compile_step(request["code"]), namespace)
    result = namespace.pop(BODY)() if BODY in namespace else None
    if result is None:
        result = namespace.get("result")
    if result is None and callable(namespace.get("main")):
        result = main_call["returned"] if main_call else call_main(namespace, request["input"])
    return result


def keep_return(call: dict, main: Callable) -> Callable:
    """Notes in `call` what `main` returns, so that a script which calls it itself does not run it a second time."""

    def plain(*args: object, **named: object) -> object:
        call["returned"] = None
        value = call["returned"] = main(*args, **named)
        return value

    async def awaited(*args: object, **named: object) -> object:
        call["returned"] = None
        value = call["returned"] = await main(*args, **named)
        return value

    return functools.wraps(main)(awaited if main.__code__.co_flags & CO_COROUTINE else plain)


def prepare_process(request):
    os.environ.update(request["env"])
    if request["google_key"] and hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("key", 0)
        os.write(descriptor, request["google_key"].encode())
        os.environ.setdefault("GOOGLE_APPLICATION_CREDENTIALS", f"/proc/self/fd/{descriptor}")
    if request["cwd"]:
        os.chdir(request["cwd"])
    deps = request["deps"]
    if "venv_path" in deps:
        site.addsitedir(os.path.join(deps["venv_path"], "lib", "python%d.%d" % sys.version_info[:2], "site-packages"))
    sys.path[:] = [*deps.get("sys_path", []), *sys.path, os.getcwd()]


def names_for(request):
    given = request["input"]
    facts = {"args": given, "execution_id": request["execution_id"], "step": request["step"]}
    names = {**IMPORTED, **facts, "input_data": given}
    if request["context"] is not None:
        names["variables"] = request["context"]
        names["context"] = {**request["context"], **given, **facts, "variables": request["context"]}
    libraries = {name: load(name, source) for name, source in request["libs"].items()}
    return {**names, **libraries, **given}


def load(name, source):
    if not isinstance(source, dict):
        return importlib.import_module(source or name)
    wanted = source.get("import", name)
    if "from" not in source:
        return importlib.import_module(wanted)
    return getattr(__import__(source["from"], fromlist=[wanted]), wanted)


def parse_step(code: str) -> object:
    """The syntax tree, in which a top-level `main` is decorated with `keep_return`."""
    import ast

    module = ast.parse(code, FILENAME)
    for node in module.body:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name == "main":
            node.decorator_list.append(ast.Name(KEEP_RETURN, ast.Load()))
    return ast.fix_missing_locations(module)


def compile_step(code):
    # Importing `ast` takes longer than most steps do.
    may_call_main = code.count("main") > 1
    try:
        return compile(parse_step(code) if may_call_main else code, FILENAME, "exec")
    except SyntaxError as error:
        if "'return' outside function" not in str(error):
            raise
    return compile_with_return(code)


def compile_with_return(code):
    """Makes the code the body of a function whose every name is global, so that it still has one namespace."""
    import ast

    def needs_module_level(node):
        return isinstance(node, ast.ImportFrom) and (node.module == "__future__" or node.names[0].name == "*")

    statements = parse_step(code).body
    module = ast.parse(f"def {BODY}(): pass")
    function = module.body[0]
    function.body = [node for node in statements if not needs_module_level(node)]
    module.body[:0] = filter(needs_module_level, statements)

    pending = list(function.body)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.AnnAssign):
            node.simple = 0  # Python refuses a plain annotation on a global name.
        if not isinstance(node, ast.ClassDef):
            pending.extend(ast.iter_child_nodes(node))

    body = next(item for item in compile(module, FILENAME, "exec").co_consts if isinstance(item, types.CodeType))
    names = [name for name in (*body.co_varnames, *body.co_cellvars) if name.isidentifier()]
    function.body.insert(0, ast.Global(names=[*names, "result"]))
    return compile(ast.fix_missing_locations(module), FILENAME, "exec")


def call_main(namespace, given):
    main = inner = namespace["main"]
    while hasattr(inner, "__wrapped__"):
        inner = inner.__wrapped__
    code = inner.__code__
    offered = {name: namespace[name] for name in ("args", "input_data", "context") if name in namespace}
    offered.update(given)
    arguments = dict(given) if code.co_flags & CO_VARKEYWORDS else {}
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for name in parameters:
        if name in offered:
            arguments[name] = offered[name]
        elif not code.co_flags & CO_VARKEYWORDS:
            mentioned = (*parameters, *code.co_names, *code.co_consts)
            refuse_misspelt(name, [key for key in given if key not in mentioned])
    result = main(**arguments)
    if isinstance(result, types.CoroutineType):
        import asyncio

        return asyncio.run(result)
    return result


def refuse_misspelt(parameter: str, unused: list) -> None:
    """A parameter's default would otherwise stand in for the input that was meant for it."""
    # A loop adds `_index` and `_total`, and `line2` is no slip for `line1`.
    unused = [key for key in unused if not key.startswith("_") and re.sub(r"\d", "", key) != re.sub(r"\d", "", parameter)]
    if not unused:
        return
    import difflib

    for key in difflib.get_close_matches(parameter, unused, 1, MISSPELLING_RATIO):
        raise TypeError(f"main() takes `{parameter}`, and the input has `{key}`. Give both the same name")


class SpeltFloat(float):
    """A float that keeps the digits it arrived with, such as 1.10 or 25 decimals. Arithmetic gives a plain float."""

    in_use = False
    digits = ""

    def __repr__(self) -> str:
        return self.digits


def parse_float(digits: str) -> float:
    number = float(digits)
    if repr(number) == digits:
        return number
    spelt = SpeltFloat(number)
    spelt.digits = digits
    SpeltFloat.in_use = True
    return spelt


def check_unique(pairs: list) -> None:
    """The encoder writes both keys of `{1: 'a', '1': 'b'}`, and a reader would keep one."""
    if len(dict(pairs)) < len(pairs):
        raise ValueError("Two keys are the same as text")


def encode(reply: dict) -> bytes:
    if not SpeltFloat.in_use:
        try:
            text = json.dumps(reply, allow_nan=False)
            if CONVERTED_KEY.search(text):
                json.loads(text, object_pairs_hook=check_unique)
            return text.encode()
        except (TypeError, ValueError):
            pass
    # The encoder cannot be made to print given digits, so they pass through it as marked text.
    mark = uuid.uuid4().hex
    text = json.dumps({name: plain(value, name, mark) for name, value in reply.items()})
    return re.sub(f'"{mark}([^"]+)"', r"\1", text).encode()


def plain(value: object, path: str, mark: str) -> object:
    """The value in JSON's own types. `path` is its place in the result."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, SpeltFloat):
        return mark + value.digits
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else json.dumps(value)
    if isinstance(value, (list, tuple)):
        return [plain(item, f"{path}[{index}]", mark) for index, item in enumerate(value)]
    if isinstance(value, Mapping):
        items = {key_text(key): plain(item, f"{path}[{key!r}]", mark) for key, item in value.items()}
        if len(items) < len(value):
            raise TypeError(f"{path} has two keys that are the same as text")
        return items
    return plain(converted(value, path), path, mark)


def key_text(key: object) -> str:
    return key if isinstance(key, str) else json.dumps(key) if key is None or isinstance(key, bool) else str(key)


def converted(value: object, path: str) -> object:
    """One step from a type that JSON lacks towards one that it has."""
    if is_a(value, "numpy", "generic", "ndarray") and not is_a(value, "numpy", "longdouble", "clongdouble"):
        # `tolist` gives a time in nanoseconds as a bare integer.
        if value.dtype.kind not in "mM":
            return value.tolist()
        return list(value) if value.ndim else None if str(value) == "NaT" else str(value)
    if "pandas" in sys.modules and (value is sys.modules["pandas"].NA or value is sys.modules["pandas"].NaT):
        return None
    if is_a(value, "pandas", "DataFrame", "Series"):
        return from_pandas(value, path)
    if is_a(value, "pandas", "Index", "Categorical") or is_a(value, "pandas.api.extensions", "ExtensionArray"):
        return list(value)
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {"base64": binascii.b2a_base64(bytes(value), newline=False).decode(), "size": len(bytes(value))}
    if is_a(value, "enum", "Enum"):
        return value.value
    if any(is_a(value, module, *names) for module, names in TEXT_TYPES.items()):
        return str(value)
    raise TypeError(f"{path} is a {type(value).__name__}, which has no JSON form. Convert it with list(), dict() or str()")


def from_pandas(table: object, path: str) -> object:
    """A frame becomes a list of rows and a series a list. An index is kept unless it only numbers the rows."""
    index = table.index
    has_labels = len(index) > 0 and (index.names != [None] or index.dtype.kind not in "iu")
    if table.ndim == 1 and not has_labels:
        return list(table)
    if table.ndim == 2 and has_labels:
        repeated = all(
            name in table.columns and list(map(str, table[name])) == list(map(str, index.get_level_values(name)))
            for name in index.names
        )
        table = table.reset_index(drop=repeated)
    labels = index if table.ndim == 1 else table.columns
    if not labels.is_unique:
        raise TypeError(f"{path} has the same label twice. Give each a name of its own")
    if table.ndim == 1:
        return dict(table.items())
    return [dict(zip(labels, row)) for row in table.itertuples(index=False, name=None)]


def is_a(value: object, module: str, *names: str) -> bool:
    """Imports nothing: a value of a module's type exists only once the step has imported the module."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], name) for name in names))


def exit_status(code):
    if code is None or isinstance(code, int):
        return int(code or 0)
    print(code, file=sys.stderr)
    return 1


def describe(error, code):
    import linecache
    import traceback

    linecache.cache[FILENAME] = (len(code), None, code.splitlines(True), FILENAME)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != FILENAME:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    sys.__stderr__.write(text)
    lines = [line for frame, line in traceback.walk_tb(frames) if frame.f_code.co_filename == FILENAME]
    name = type(error).__name__
    message = f"{name}: {error}" + (f" (line {lines[-1]})" if lines else "")
    return {"exception": name, "kind": kind_of(error), "message": message, "traceback": text}


def kind_of(error):
    if isinstance(error, json.JSONDecodeError):
        return "parse"
    return "schema" if isinstance(error, (TypeError, ValueError, KeyError, IndexError)) else "unknown"


def finish(namespace):
    """What an interpreter does as it ends, so that threads finish and open files are written out."""
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    namespace.clear()
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            stream.flush()
        except (AttributeError, OSError, ValueError):
            pass
