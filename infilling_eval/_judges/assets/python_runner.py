"""Runs program.py as a contest would, and describes an uncaught exception on standard error.

Its text is given to a fresh interpreter that has skipped `site`. Its arguments are more folders to import from.
"""

import _sitebuiltins
import builtins
import sys


def report(kind: type[BaseException], error: BaseException, _traceback: object) -> None:
    line, message = 0, str(error)
    frame = error.__traceback__
    while frame:
        if frame.tb_frame.f_code.co_filename == "program.py":
            line = frame.tb_lineno
        frame = frame.tb_next
    if isinstance(error, SyntaxError) and not line:
        line, message = error.lineno or 0, error.msg
    detail = f"{kind.__name__}: {message[:300]}" if message else kind.__name__
    lines = source.splitlines()
    if line and line <= len(lines):
        detail += f" (line {line}: {lines[line - 1].decode(errors='replace').strip()[:200]})"
    with open(2, "wb", closefd=False) as errors:
        errors.write(b"\nfim-eval: " + detail.replace("\n", " ").encode(errors="backslashreplace") + b"\n")


if __name__ == "__main__":
    with open("program.py", "rb") as file:
        source = file.read()
    if b"random" in source:
        import random

        random.seed(0)
    vars(builtins).update({name: _sitebuiltins.Quitter(name, "Ctrl-D") for name in ("exit", "quit")})
    sys.path += sys.argv[1:]
    sys.argv = ["program.py"]
    sys.excepthook = report
    runner = sys.modules["__main__"]  # kept, so that its names stay
    program = sys.modules["__main__"] = type(sys)("__main__")
    vars(program).update(__file__="program.py", __builtins__=builtins)
    exec(compile(source, "program.py", "exec"), vars(program))
