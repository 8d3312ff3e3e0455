"""Find the code in a reply, and run a task's tests on it. This file is a program that runs inside the sandbox.

It imports only the standard library. Even parsing happens here, since a reply can be made to exhaust a parser.
The program reads the job from the file that its argument names, and writes the job's token when it starts. At its end
it writes a verdict between two more tokens. Output with no verdict is from code that left before the tests had run.
"""

from __future__ import annotations

import ast
import json
import os
import re
import sys
import textwrap
import warnings
from contextlib import suppress
from types import ModuleType

TYPE_CHECKING = False
if TYPE_CHECKING:  # importing `typing` would slow every test
    from collections.abc import Iterator
    from typing import Any

_OPENING_FENCE = re.compile(r"(`{3,}|~{3,})[ \t]*([\w+#.-]*)[^`]*$")
_PYTHON_TAGS = re.compile(r"(?i)|i?py(thon)?[\d.]*")
_CODE_START = re.compile(r"^(?:def |async def |class |import |from \S+ import |@\w|\w+ = )", re.MULTILINE)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_MOST_CUTS = 200


def fenced_blocks(text: str) -> list[str]:
    """Return the Markdown blocks that may be Python. A block that is never closed runs to the end."""
    blocks: list[tuple[str, list[str]]] = []
    fence = None
    for line in text.split("\n"):
        if fence is None:
            if opening := _OPENING_FENCE.search(line[-200:]):
                fence = opening[1]
                blocks.append((opening[2], []))
        elif (ending := line.rstrip()).endswith(fence):
            blocks[-1][1].append(ending.rstrip(fence[0]))
            fence = None
        else:
            blocks[-1][1].append(line)
    return [code for tag, lines in blocks if _PYTHON_TAGS.fullmatch(tag) and (code := "\n".join(lines)).strip()]


def _syntax_error(source: str) -> SyntaxError | None:
    try:
        compile(source, "solution.py", "exec", dont_inherit=True)  # unlike a parse, this refuses a stray `return`
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error))
    return None


def _valid(source: str, *, may_cut: bool) -> str | None:
    """Return the source if it compiles. With `may_cut`, drop the prose or the unfinished statement that it ends on."""
    for _ in range(_MOST_CUTS):
        if (error := _syntax_error(source)) is None:
            return source
        lines = source.split("\n")[: error.lineno or 0]
        unindented = [number for number, line in enumerate(lines) if line[:1].strip()]
        if not may_cut or not unindented:
            return None
        source = "\n".join(lines[: unindented[-1]])
    return None


def _defines(source: str, names: set[str]) -> bool:
    for node in ast.parse(source).body:
        if isinstance(node, _DEFINITIONS) and node.name in names:
            return True
        # An example of use may assign to a name that the tests also have, as a list's `x`.
        is_function = isinstance(node, ast.Assign) and isinstance(node.value, (ast.Lambda, ast.Name))
        if is_function and not names.isdisjoint(map(ast.unparse, getattr(node, "targets", ()))):
            return True
    return False


def _whole(text: str, names: set[str], *, in_prose: bool = False) -> str | None:
    """Return the text as a program, if it is one that defines any of these names."""
    starts = [found.start() for found in _CODE_START.finditer(text)][:_MOST_CUTS] if in_prose else []
    for start in (0, *starts):
        code = text[start:]
        source = _valid(code, may_cut=False) or _valid(textwrap.dedent(code), may_cut=in_prose)
        if source and _defines(source, names):
            return source
    return None


def _completed(stub: str, text: str, *, in_prose: bool = False) -> str | None:
    """Return the stub with the text as the body of its last function, if that is a program."""
    if not stub or not (text := text.strip("\n")).strip():
        return None
    stub = stub.rstrip() + "\n"
    last_line = stub[:-1].rpartition("\n")[2]
    margin = last_line[: len(last_line) - len(last_line.lstrip())] or "    "
    # Many APIs strip the space that a reply starts with, and a chat model may write a body with no margin at all.
    bodies = [text] if text[0].isspace() else []
    bodies += [margin + text.lstrip(), textwrap.indent(textwrap.dedent(text), margin)]
    for may_cut in (False, True) if in_prose else (False,):
        for body in bodies:
            source = _valid(stub + body, may_cut=may_cut)
            if source and source.startswith(stub) and source[len(stub) :].strip():
                return source
    return None


def _stub_in(prompt: str, names: set[str]) -> str:
    """Return the code that a prompt asks to have completed, or nothing if the prompt is all prose."""
    for text in (prompt, *reversed(fenced_blocks(prompt))):
        if text.rstrip().endswith(":") and _whole(f"{text.rstrip()} pass", names):  # a signature with no docstring
            return text
        if source := _whole(text, names):
            return source
    return _whole(prompt, names, in_prose=True) or ""


def _helpers(blocks: list[str]) -> Iterator[str]:
    """Yield the imports, definitions and constants of these blocks, without their examples of use."""
    for block in blocks:
        if source := _valid(textwrap.dedent(block), may_cut=False):
            statements = ast.parse(source).body
            has_examples = any(isinstance(node, (ast.Expr, ast.Assert)) for node in statements)
            kept = (*_IMPORTS, *_DEFINITIONS) + (() if has_examples else (ast.Assign, ast.AnnAssign))
            yield from (ast.unparse(node) for node in statements if isinstance(node, kept))


def code_in(reply: str, stub: str, names: set[str]) -> tuple[str, list[str]]:
    """Return the program that a reply gives for these names, and the statements of its other blocks that may help."""
    text = reply.replace("\r\n", "\n").lstrip("\ufeff")
    if "[BEGIN]" in text or "[DONE]" in text:  # MBPP's published prompt puts the code between these
        text = text.partition("[DONE]")[0].rpartition("[BEGIN]")[2]
    if source := _whole(text, names) or (text.lstrip("\n")[:1].isspace() and _completed(stub, text)):
        return source, []
    blocks = fenced_blocks(text)
    for block in reversed(blocks):  # a later version corrects an earlier one
        if source := _whole(block, names):
            return source, [*_helpers([other for other in blocks if other is not block])]
    # Code may come before any fence, as in a completion that closes a fence which the prompt opened.
    prose = re.split("```|~~~", text, maxsplit=1)[0]
    starts_as_body = prose.lstrip("\n")[:1].isspace()
    if source := (starts_as_body and _completed(stub, prose, in_prose=True)) or _whole(prose, names, in_prose=True):
        return source, []
    for block in reversed(blocks):
        # A body has a `return` outside any function. A block that compiles alone is an example, or a helper.
        if "return" in block and _syntax_error(textwrap.dedent(block)) and (source := _completed(stub, block)):
            return source, [*_helpers([other for other in blocks if other is not block])]
    if not blocks and (source := _completed(stub, prose, in_prose=True)):
        return source, []
    # Nothing fits, so run the likeliest text, whose error then says what is wrong.
    likeliest = max(blocks, key=len) if blocks else text
    is_body = stub and likeliest.lstrip("\n")[:1].isspace()
    return f"{stub.rstrip()}\n{likeliest}" if is_body else textwrap.dedent(likeliest), []


def _run(source: str, name: str, namespace: dict[str, Any]) -> None:
    with open(name, "w", encoding="utf-8", errors="replace") as file:  # so that a traceback shows its lines
        file.write(source)
    exec(compile(source, os.path.abspath(name), "exec", dont_inherit=True), namespace)


def _called_names(tests: str) -> set[str]:
    calls = (node.func for node in ast.walk(ast.parse(tests)) if isinstance(node, ast.Call))
    return {function.id for function in calls if isinstance(function, ast.Name)}


def _require_usable(job: dict[str, Any]) -> None:
    """Raise if the tests themselves cannot run here, whatever the reply is."""
    for source in (job["imports"], job["tests"]):
        for node in ast.parse(source).body:
            if isinstance(node, _IMPORTS) and "solution" not in ast.unparse(node).split():
                exec(ast.unparse(node), {})


def _seed_if_used(*texts: str) -> None:
    """Seed `random` for code that names the module. Other code is spared the time of the import."""
    if any("random" in text for text in texts):
        __import__("random").seed(0)


def _test(job: dict[str, Any]) -> None:
    entry_point = job["entry_point"]
    names = {entry_point} if entry_point else _called_names(job["tests"])
    stub = _stub_in(job["prompt"], names) if entry_point else ""
    source, helpers = code_in(job["reply"], stub, names)
    # Not `__main__`, so that a reply's own demonstration is left alone, as the benchmarks' own harnesses leave it.
    solution = sys.modules["solution"] = ModuleType("solution")
    namespace = vars(solution)
    _seed_if_used(job["imports"], stub, job["reply"])
    exec(job["imports"], namespace)
    if stub:  # a reply that gives the whole function may rely on the prompt's imports and helpers
        _run(f"{stub.rstrip()} pass" if stub.rstrip().endswith(":") else stub, "prompt.py", namespace)
        del namespace[entry_point]
    for helper in helpers:
        with suppress(Exception):  # it may belong to a version that the reply gave up
            exec(helper, namespace)
    _run(source, "solution.py", namespace)
    _seed_if_used(job["tests"])  # some of HumanEval's tests draw their inputs
    # The tests get a copy of the names, so that their `check` does not replace a helper of that name.
    tests_namespace = dict(namespace)
    if entry_point:
        tests_namespace["_candidate"] = eval(entry_point, namespace)
    _run(job["tests"] + ("\n\ncheck(_candidate)\n" if entry_point else ""), "tests.py", tests_namespace)


def _print_traceback(error: BaseException) -> None:
    import traceback

    report = traceback.TracebackException.from_exception(error)
    own_file = _test.__code__.co_filename
    report.stack[:] = [frame for frame in report.stack if frame.filename != own_file]
    print(*report.format(), sep="", end="", file=sys.__stderr__)


def main() -> None:
    with open(sys.argv[1], encoding="utf-8") as file:
        job = json.load(file)
    os.remove(sys.argv.pop())
    token, channel, pid = job.pop("token"), os.dup(1), os.getpid()
    write, leave = os.write, os._exit  # the reply may replace these names
    warnings.simplefilter("ignore")
    write(channel, token.encode())
    verdict = "unusable"
    try:
        _require_usable(job)
        verdict = "failed"
        _test(job)
        verdict = "passed"
    except SystemExit:
        verdict = "exited"
    except BaseException as error:
        with suppress(Exception):
            _print_traceback(error)
    if os.getpid() == pid:
        write(channel, f"{token}{verdict}{token}".encode())
    leave(0)  # without waiting for threads that the reply left running


if __name__ == "__main__":
    main()
