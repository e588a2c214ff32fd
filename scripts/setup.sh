# Sourced by the other scripts: makes .venv, and installs the project with the extras named in $1.
cd "$(dirname "$0")/.."
python=${PYTHON:-$(command -v python3.11 || command -v python3)}
[ -x .venv/bin/python ] || "$python" -m venv .venv
export PATH="$PWD/.venv/bin:$PATH"

# The install is repeated only when what it depends on has changed, or the data that it copies is gone.
stamp=".venv/installed-${1:-plain}"
wanted=$(cat pyproject.toml constraints.txt hatch_build.py | cksum)
if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || [ ! -f fim/_base/humaneval_data/HumanEval.jsonl.gz ]; then
    echo "Installing into .venv ..." >&2
    python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".${1:+[$1]}"
    echo "$wanted" > "$stamp"
fi
