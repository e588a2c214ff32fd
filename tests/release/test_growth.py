"""The design can grow. Each test edits a copy of the source as a contributor would, and runs that copy."""

import os
import shutil
import sys
import textwrap

import pytest
from support import ROOT, fim_cli, read_lines, run, write_corpus

pytestmark = pytest.mark.slow


class Copy:
    def __init__(self, folder):
        self.folder = folder
        for package in ("fim", "infilling_eval"):
            shutil.copytree(ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))

    def add_file(self, name, code):
        (self.folder / name).write_text(textwrap.dedent(code))

    def insert(self, name, after, text):
        code = (self.folder / name).read_text()
        assert code.count(after) == 1
        (self.folder / name).write_text(code.replace(after, after + text))

    def python(self, *arguments):
        paths = os.pathsep.join(map(str, [self.folder, ROOT / "tests"]))
        return run(sys.executable, *arguments, cwd=self.folder, env=os.environ | {"PYTHONPATH": paths})

    def fim(self, *arguments):
        return self.python("-m", "fim", *arguments)


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path / "copy")


@pytest.fixture
def with_options(copy):
    """Every class of settings has gained an option with a default."""
    copy.insert("fim/_core/presets.py", "    unconfirmed: tuple[str, ...] = ()\n", "    flavour: str = 'plain'\n")
    copy.insert("fim/_core/transform.py", "\n    language: str | None\n", "    depth: int = 0\n")
    copy.insert("fim/_core/transform.py", "        language: str | None = None,\n", "        depth: int = 0,\n")
    copy.insert("fim/_core/transform.py", "            language=language,\n", "            depth=depth,\n")
    copy.insert("fim/_pipeline/config.py", "    transform: Transform\n", "    colour: str = 'none'\n")
    copy.insert("fim/_packing/packer.py", '    packing: str = "stream"\n', "    tightness: int = 1\n")
    return copy


def test_new_options_leave_stored_work_resumable(with_options, tmp_path):
    corpus = write_corpus(tmp_path / "corpus.jsonl", [f"x = {number}\n" for number in range(99)])
    command = "transform", corpus, "-o", tmp_path / "out", "--shard-size", 500, "--workers", 1, "--json"
    left = fim_cli(*command, "--part", "0/2").json["units_left"]
    assert with_options.fim(*command).json["units_run"] == left > 0


def test_a_new_option_that_is_used_is_stored_and_must_match(with_options, tmp_path):
    corpus = write_corpus(tmp_path / "corpus.jsonl", ["x = 1\n"])
    config = tmp_path / "config.toml"
    config.write_text("colour = 'red'\ndepth = 2\n")
    assert with_options.fim("transform", corpus, "-o", "plain").code == 0
    assert with_options.fim("transform", corpus, "-o", "plain", "--config", config).refused("--depth", "2")
    settings = with_options.fim("transform", corpus, "-o", "red", "--config", config, "--json").json["settings"]
    assert (settings["colour"], settings["depth"]) == ("red", 2)
    assert with_options.fim("transform", corpus, "-o", "red").refused("--depth 2")
    assert with_options.fim("verify", "red").code == 0
    assert run(sys.executable, "-m", "fim", "verify", with_options.folder / "red").refused("'colour'", "Upgrade")

    code = """
        import pickle, fim
        def packer(depth): return fim.Packer(["x"], fim.Encoder(fim.Transform(depth=depth), "bytes"))
        assert pickle.loads(pickle.dumps(fim.Transform(depth=2))).depth == 2
        packer(0).load_state_dict(packer(2).state_dict())
    """
    assert "FimError: The state was saved with depth 2" in with_options.python("-c", textwrap.dedent(code)).err


def test_each_kind_of_part_is_one_file_and_one_line_in_a_table(copy, tmp_path):
    copy.add_file(
        "fim/_inputs/formats/lines.py",
        """
        from fim._readers.formats import InputFormat

        class Lines(InputFormat):
            suffixes = (".lines",)

            def read(self, piece, wanted):
                with open(piece.source.path) as file:
                    for number, line in enumerate(file, 1):
                        yield number, {"text": line, "path": f"{number}.py"}
        """,
    )
    copy.add_file(
        "fim/_inputs/filters/second.py",
        """
        from fim._filters.base import Filter

        class Second(Filter):
            listing, statistic, description = "seconds", "second_files", "second files"

            def objection(self, document):
                return {"path": document.path} if document.path == "2.py" else None
        """,
    )
    copy.add_file(
        "fim/_core/cutters/first.py",
        """
        from fim._core.spans import Cut, Cutter

        CUTTER = Cutter(lambda stretch, draws: Cut(stretch.start, stretch.start + 1))
        """,
    )
    copy.add_file(
        "fim/_outputs/formats/hexadecimal.py",
        """
        import contextlib
        from fim._writers.formats import OutputFormat, StoredRow

        class Hexadecimal(OutputFormat):
            suffixes = (".hex",)

            @contextlib.contextmanager
            def writing(self, files, columns):
                yield lambda rows: files[0].writelines(row.content.encode().hex().encode() + b"\\n" for row in rows)

            def read(self, path, column):
                return (StoredRow(bytes.fromhex(line).decode(), {}) for line in path.read_text().split())
        """,
    )
    for package, module, after, line in [
        ("_inputs/formats", "lines", "Arrow(),\n", "'lines': lines.Lines(),"),
        ("_inputs/filters", "second", "Contamination,\n", "second.Second,"),
        ("_core/cutters", "first", "syntax.CUTTER,\n", "'first': first.CUTTER,"),
        ("_outputs/formats", "hexadecimal", "Megatron(),\n", "'hex': hexadecimal.Hexadecimal(),"),
    ]:
        copy.insert(f"fim/{package}/__init__.py", '."""\n\nfrom ', f". import {module}\nfrom ")
        copy.insert(f"fim/{package}/__init__.py", after, line)

    corpus, out = tmp_path / "corpus.lines", tmp_path / "out"
    corpus.write_text("abc\ndropped\n")
    flags = "--span first --to hex --rate 1 --preset starcoder2".split()
    ran = copy.fim("transform", corpus, "-o", out, *flags)
    assert "1 second files" in ran.out
    assert bytes.fromhex((out / "data/part-00000.hex").read_text()) == b"<fim_prefix><fim_suffix>bc\n<fim_middle>a"
    assert read_lines(out / "seconds.jsonl") == [{"file": str(corpus), "row": 2, "path": "2.py"}]
    assert copy.fim("verify", out, "--json").json["inputs_compared"]
