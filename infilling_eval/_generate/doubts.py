"""What a user should hear before the first request: settings that work, and may not give the score that is meant."""

from collections.abc import Iterator, Sequence

from fim._base.errors import FimError
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._generate.left_to_right import LEFT_TO_RIGHT
from infilling_eval._generate.prompter import Prompter
from infilling_eval._generate.prompting import PROMPTING
from infilling_eval._generate.recipe import Recipe
from infilling_eval._generate.registry import BACKENDS
from infilling_eval._records import Problem


class SettingsWarning(UserWarning):
    """Settings that work, and are probably not what was meant. It comes before any request is made."""


def about_tasks(tasks: Benchmark) -> Iterator[str]:
    yield from tasks.warnings
    if tasks.file_faults:
        yield f"{tasks.file_faults[0]} Prompts that leave out `files` for such a fault: {len(tasks.file_faults)}."
    with_tests = [problem for problem in tasks.problems.values() if problem.test]
    without = [problem for problem in tasks.problems.values() if not problem.test]
    if with_tests and without:
        yield (
            f"Task {without[0].task_id!r} has no tests and task {with_tests[0].task_id!r} has, so scoring will refuse "
            "these problems. Add `test` and `entry_point`, or give each kind a file of its own."
        )
    bare = next((problem for problem in without if problem.canonical_solution is None), None)
    if bare:
        yield (
            f"Task {bare.task_id!r} has no tests and no `canonical_solution`, so scoring will refuse its samples. "
            "Add the right middle as `canonical_solution`."
        )


def about_protocol(recipe: Recipe, problems: Sequence[Problem]) -> Iterator[str]:
    for departure, remedy in _departures(recipe, problems):
        yield f"{departure}, so the score will not be comparable to those published by {recipe.protocol}. {remedy}"


def _departures(recipe: Recipe, problems: Sequence[Problem]) -> Iterator[tuple[str, str]]:
    prompting = PROMPTING[recipe.protocol]
    own_order = prompting.orders[0]
    if recipe.send_suffix and len(prompting.orders) == 1:
        setting, remedy = server_setting(recipe.backend)
        effect = "a FIM prompt, with the suffix" if own_order == LEFT_TO_RIGHT else "the prompt, in an order of its own"
        yield f"With {setting} the server builds {effect}", f"{remedy}."
    elif recipe.order not in prompting.orders:
        remedy = "Leave out --order."
        if own_order == "psm" and not recipe.preset.psm and recipe.order != LEFT_TO_RIGHT:
            remedy = f"Preset {recipe.preset.name} has no PSM layout."
        yield f"The order is {recipe.order} and not {' or '.join(prompting.orders)}", remedy
    if own_order != LEFT_TO_RIGHT and recipe.protocol != Recipe.protocol and any(map(_lacks_suffix, problems)):
        yield "RepoEval's own records have no suffix", "Give Repoformer's form of them with --problems."
    if prompting.max_tokens:
        other = next((each for each in problems if recipe.max_tokens_for(each) != prompting.limit_for(each)), None)
        if other:
            yield f"--max-tokens is {recipe.max_tokens} and not {prompting.limit_for(other)}", "Leave it out."
    if prompting.budget and recipe.max_prompt_tokens:
        yield "--max-prompt-tokens replaces the protocol's own limits", "Leave it out if the model has the room."


def _lacks_suffix(problem: Problem) -> bool:
    """Any other empty suffix is the end of a file."""
    return problem.protocol == "repoeval" and not problem.suffix


def about_lengths(prompter: Prompter, problems: Sequence[Problem]) -> Iterator[str]:
    """It raises FimError for a limit that some prompt cannot be brought within, or that cannot be counted."""
    recipe = prompter.recipe
    count = sum(map(prompter.composer.may_be_too_long, problems))
    if prompter.tokens or not count:
        return
    share = f"{count} of {len(problems)} prompts"
    if recipe.max_prompt_tokens:
        yield (
            f"With no tokenizer, --max-prompt-tokens counts bytes, so {share} are cut to far fewer than "
            f"{recipe.max_prompt_tokens} tokens. Give the model's --tokenizer."
        )
    else:
        raise FimError(
            f"{share} may be longer than {recipe.protocol} allows, and there is no tokenizer to count and cut them "
            "by. Give the model's --tokenizer."
        )


def server_setting(backend: str) -> tuple[str, str]:
    """What makes the server build the prompt, and how to build it here."""
    if BACKENDS[backend].own_preset:
        return f"--backend {backend}", "Use --backend openai, ollama or transformers"
    return "--send-suffix", "Give the model's --preset and leave out --send-suffix"
