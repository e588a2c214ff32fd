"""trim-top-level in the languages with braces."""

import pytest

from infilling_eval import Problem
from infilling_eval._postprocess import STEPS


@pytest.mark.parametrize(
    ("language", "prompt", "body"),
    [
        ("rust", "fn main() {}\nfn f<'a>(s: &'a str) -> &'a str {\n", "    let t = s;\nlet c = '}';\nt\n}\n\n"),
        ("cpp", "/* it's { */\nint f() {\n", '    puts("}"); // :)\nreturn 1;\n}\n'),
        ("go", "func f() string {\n", "\ts := `\n}\nx`\nouter:\n\tfor {\n\t}\n}\n"),
        ("java", "class S {\n    int f() {\n", "        return g();\n    }\nint g() { return 1; }\n}\n"),
        ("javascript", "const f = () => {", " return '}}' }\n"),
    ],
)
@pytest.mark.parametrize("run_on", ["", "// Next\nint main() {\n", "main(f());\n"])
def test_the_body_is_kept_and_what_follows_is_cut(language, prompt, body, run_on):
    problem = Problem(task_id="t", language=language, prompt=prompt, test="tests")
    assert STEPS["trim-top-level"](body + run_on, problem) == body
