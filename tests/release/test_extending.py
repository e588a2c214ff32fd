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

    def append(self, name, code):
        with (self.folder / name).open("a") as file:
            file.write("\n\n" + textwrap.dedent(code))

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
    field = '    colour: Annotated[str, Option(OUTPUT, None, "Its colour.", choices=("none", "red"))] = "none"\n'
    copy.insert("fim/_pipeline/config.py", "    default_filters = RECORD_FILTERS\n", field)
    copy.insert("fim/_packing/packer.py", '    packing: str = "stream"\n', "    tightness: int = 1\n")
    return copy


def test_new_options_leave_stored_work_resumable(with_options, tmp_path):
    corpus = write_corpus(tmp_path / "corpus.jsonl", [f"x = {number}\n" for number in range(99)])
    command = "transform", corpus, "-o", tmp_path / "out", "--shard-size", 500, "--workers", 1, "--json"
    left = fim_cli(*command, "--part", "0/2").json["units_left"]
    assert with_options.fim(*command).json["units_run"] == left > 0


def test_one_field_is_a_flag_a_key_a_keyword_a_check_and_part_of_the_identity(with_options, tmp_path):
    corpus = write_corpus(tmp_path / "corpus.jsonl", ["x = 1\n"])
    config = tmp_path / "config.toml"
    config.write_text("colour = 'red'\n")
    assert "--colour none|red" in with_options.fim("transform", "--help").out
    assert with_options.fim("transform", corpus, "-o", "red", "--colour", "rde").refused("--colour", "none, red")
    assert (
        with_options.fim("transform", corpus, "-o", "red", "--config", config, "--json").json["settings"]["colour"]
        == "red"
    )
    assert with_options.fim("transform", corpus, "-o", "red").refused("--colour 'red'")
    code = (
        f"import fim; print(fim.transform_corpus({str(corpus)!r}, 'red', colour='red'), fim.transform_corpus.__doc__)"
    )
    printed = with_options.python("-c", code).out
    assert "'resumed': True" in printed
    assert "colour: One of none, red. Its colour. Default: none." in printed
    assert with_options.fim("verify", "red").code == 0
    assert run(sys.executable, "-m", "fim", "verify", with_options.folder / "red").refused("'colour'", "Upgrade")


def test_a_new_setting_of_the_transform_is_pickled_and_must_match_a_loaders_state(with_options):
    code = """
        import pickle, fim
        def packer(depth): return fim.Packer(["x"], fim.Encoder(fim.Transform(depth=depth), "bytes"))
        assert pickle.loads(pickle.dumps(fim.Transform(depth=2))).depth == 2
        packer(0).load_state_dict(packer(2).state_dict())
    """
    assert "FimError: The state was saved with depth 2" in with_options.python("-c", textwrap.dedent(code)).err


def test_each_kind_of_part_is_one_definition_and_one_line_in_a_table(copy, tmp_path):
    copy.append(
        "fim/_readers/formats.py",
        """
        class Lines(InputFormat):
            suffixes = (".lines",)

            def read(self, piece, wanted):
                with open(piece.source.path) as file:
                    for number, line in enumerate(file, 1):
                        yield number, {"text": line, "path": f"{number}.py"}

        INPUT_FORMATS["lines"] = Lines()
        """,
    )
    copy.append(
        "fim/_filters/__init__.py",
        """
        class Second(Filter):
            name, statistic, description = "second", "second_files", "second files"

            def reason_by_path(self, path):
                return "it is the second" if path == "2.py" else None

        FILTERS.append(Second)
        FILTER_NAMES += ("second",)
        """,
    )
    copy.append(
        "fim/_core/spans.py",
        """
        CUTTERS["first"] = Cutter(lambda span, draws: Cut(span.start, span.start + 1))
        """,
    )
    copy.append(
        "fim/_writers/formats.py",
        """
        class Hexadecimal(OutputFormat):
            suffixes = (".hex",)

            @contextlib.contextmanager
            def writing(self, files, columns):
                yield lambda rows: files[0].writelines(row.content.encode().hex().encode() + b"\\n" for row in rows)

            def read(self, path, column):
                return (StoredRow(bytes.fromhex(line).decode(), {}) for line in path.read_text().split())

        OUTPUT_FORMATS["hex"] = Hexadecimal()
        """,
    )

    corpus, out = tmp_path / "corpus.lines", tmp_path / "out"
    corpus.write_text("abc\ndropped\n")
    flags = "--span first --to hex --rate 1 --preset starcoder2 --filter second".split()
    ran = copy.fim("transform", corpus, "-o", out, *flags)
    assert "1 second files" in ran.out
    assert bytes.fromhex((out / "data/part-00000.hex").read_text()) == b"<fim_prefix><fim_suffix>bc\n<fim_middle>a"
    entry = {"file": str(corpus), "row": 2, "path": "2.py", "filter": "second", "reason": "it is the second"}
    assert read_lines(out / "filtered.jsonl") == [entry]
    assert copy.fim("verify", out, "--json").json["inputs_compared"]
