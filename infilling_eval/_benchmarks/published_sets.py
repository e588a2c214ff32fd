"""CrossCodeEval (Ding et al. 2023, arXiv 2310.11248), with what BM25 retrieves by the prefix."""

from infilling_eval._benchmarks import crosscodeeval, devbench, humanevalpack, repoeval, safim, santacoder
from infilling_eval._benchmarks.benchmark import Definition
from infilling_eval._benchmarks.devbench import CATEGORIES, LANGUAGES
from infilling_eval._benchmarks.loading import PublishedSet, definition_of

# --- CrossCodeEval (Ding et al. 2023, arXiv 2310.11248), with what BM25 retrieves by the prefix.

_CROSSCODEEVAL_COMMIT = "40c68d2b7ca2a8eae95d901ac80e6a540a84a53d"
_COUNTS = {"python": 2665, "java": 2139, "typescript": 3356, "csharp": 1768}

CROSSCODEEVAL_SET = PublishedSet(
    name="crosscodeeval",
    kind=crosscodeeval.KIND,
    revision=_CROSSCODEEVAL_COMMIT,
    url=f"https://raw.githubusercontent.com/amazon-science/cceval/{_CROSSCODEEVAL_COMMIT}/data",
    archive="crosscodeeval_data.tar.xz",
    files=tuple(f"{language}/{crosscodeeval.USUAL_FILE}" for language in _COUNTS),
    counts=_COUNTS,
    part_field="language",
    folders=(
        *("crosscodeeval_data", "data", "data/crosscodeeval_data"),
        *("cceval", "cceval/data", "cceval/data/crosscodeeval_data"),
    ),
)

CROSSCODEEVAL_DEFINITION = definition_of(
    CROSSCODEEVAL_SET, r"project_cc_\w+/", languages=tuple(_COUNTS), protocol="cceval"
)


# --- Microsoft's DevBench, scored by text.

_DEVBENCH_COMMIT = "b22ecf89401ea0fc9d74c71ed605cd9105248449"

DEVBENCH_SET = PublishedSet(
    name="devbench",
    kind=devbench.KIND,
    revision=_DEVBENCH_COMMIT,
    url=f"https://raw.githubusercontent.com/microsoft/devbench/{_DEVBENCH_COMMIT}/benchmark",
    files=tuple(f"{language}/{category}/{category}.jsonl" for language in LANGUAGES for category in CATEGORIES),
    counts=dict.fromkeys(("csharp", "cpp", "java", "javascript", "python", "typescript"), 300),
    part_field="language",
    folders=("benchmark",),
    other_names=("tasks.jsonl*", "devbench.*"),
    references_sha256="1c742bec9d11fdf2c95e7f469899235a6090c12aac3ffe110ac626f706c14b1c",
)

_ID_PATTERN = f"({'|'.join(LANGUAGES)})/({'|'.join(CATEGORIES)})/"

DEVBENCH_DEFINITION = definition_of(
    DEVBENCH_SET, _ID_PATTERN, languages=tuple(DEVBENCH_SET.counts), protocol="devbench"
)


# --- HumanEvalPack (Muennighoff et al. 2023, arXiv 2308.07124): all six languages, and each alone.

_HUMANEVALPACK_COMMIT = "e17a8f6470264286bc6a52eb8263582083bf3bf6"
_DATA = "evaluation/create/humaneval-x/data"
_FUNCTIONS = 164


def _published(name: str, languages: list[str]) -> PublishedSet:
    parts = ["js" if language == "javascript" else language for language in languages]
    files = {f"{part}/data/humanevalpack.jsonl": (f"{part}.jsonl*", f"{part}/test*.parquet") for part in parts}
    return PublishedSet(
        name=name,
        kind=humanevalpack.KIND,
        revision=_HUMANEVALPACK_COMMIT,
        url=f"https://raw.githubusercontent.com/bigcode-project/octopack/{_HUMANEVALPACK_COMMIT}/{_DATA}",
        files=tuple(files),
        counts=dict.fromkeys(languages, _FUNCTIONS),
        part_field="language",
        folders=("humanevalpack", "data", "humanevalpack/data", _DATA, f"octopack/{_DATA}"),
        renamed=files,
    )


def _humanevalpack_definition(name: str, id_prefixes: list[str]) -> Definition:
    languages = [humanevalpack.LANGUAGES[prefix] for prefix in id_prefixes]
    id_pattern = rf"({'|'.join(id_prefixes)})/[0-9]+$"
    return definition_of(_published(name, languages), id_pattern, tuple(languages), protocol="", has_tests=True)


# A task id names the first that has it, so each language comes before the whole.
_ID_PREFIXES = {f"humanevalpack_{language}": [prefix] for prefix, language in humanevalpack.LANGUAGES.items()}
_ID_PREFIXES["humanevalpack"] = list(humanevalpack.LANGUAGES)

HUMANEVALPACK_DEFINITIONS = {
    name: _humanevalpack_definition(name, id_prefixes) for name, id_prefixes in _ID_PREFIXES.items()
}


# --- RepoEval (Zhang et al. 2023, arXiv 2303.12570): its line, API and function tasks, without retrieved code.

_REPOEVAL_COMMIT = "35f54d60b152cc31d134b788e702878ad613d9f7"

REPOEVAL_SET = PublishedSet(
    name="repoeval",
    kind=repoeval.REPOEVAL_KIND,
    revision=_REPOEVAL_COMMIT,
    url=f"https://github.com/microsoft/CodeT/raw/{_REPOEVAL_COMMIT}/RepoCoder/datasets",
    archive="datasets.zip",
    files=tuple(repoeval.USUAL_FILES.values()),
    counts={"line": 1600, "api": 1600, "function": 455},
    part_field="kind",
    folders=("datasets", "RepoCoder/datasets", "CodeT/RepoCoder/datasets"),
)

REPOEVAL_DEFINITION = definition_of(REPOEVAL_SET, f"{repoeval.ID_PREFIX}/", languages=("python",), protocol="repoeval")


# --- SAFIM (Gong et al. 2024, arXiv 2403.04814): its three tasks, and the later set of blocks.

_SAFIM_REVISION = "be132cc15372e90b6f03a608e77f2d940e384edb"
_LANGUAGES = ("python", "java", "cpp", "csharp")


def _safim_definition(part: str, stem: str, tasks: int) -> Definition:
    published = PublishedSet(
        name=f"safim_{part}",
        kind=safim.KIND,
        revision=_SAFIM_REVISION,
        url=f"https://huggingface.co/datasets/gonglinyuan/safim/resolve/{_SAFIM_REVISION}",
        files=(f"{stem}.jsonl.gz",),
        counts={part: tasks},
        part_field="kind",
        folders=("safim", "data", "safim/data"),
        other_names=(f"{stem}.*",),
    )
    return definition_of(published, f"{stem}_[0-9]", _LANGUAGES, safim.PROTOCOLS[part], has_tests=part != "api")


SAFIM_DEFINITIONS = {
    "safim_block": _safim_definition("block", "block_completion", 8781),
    "safim_control": _safim_definition("control", "control_completion", 8629),
    "safim_api": _safim_definition("api", "api_completion", 310),
    "safim_block_v2": _safim_definition("block_v2", "block_completion_v2", 4571),
}


# --- SantaCoder's FIM task (Allal et al. 2023, arXiv 2301.03988).

_SANTACODER_FIM_REVISION = "def3907ab0e63fc18334665533d89770444babc0"

SANTACODER_FIM_SET = PublishedSet(
    name="santacoder_fim",
    kind=santacoder.KIND,
    revision=_SANTACODER_FIM_REVISION,
    url=f"https://huggingface.co/datasets/bigcode/santacoder-fim-task/resolve/{_SANTACODER_FIM_REVISION}/data",
    files=("train-00000-of-00001-b6ec1fdd66018baa.parquet",),
    counts={"python": 1043, "java": 1780, "javascript": 1969},
    part_field="language",
    folders=("data", "santacoder-fim-task", "santacoder-fim-task/data"),
    other_names=("train*.parquet", "fim_singleline.jsonl*", "santacoder_fim.*"),  # the first two as Qwen has it
)

SANTACODER_FIM_DEFINITION = definition_of(
    SANTACODER_FIM_SET, f"{santacoder.ID_PREFIX}/", languages=tuple(SANTACODER_FIM_SET.counts), protocol="santacoder"
)
