"""Train small models on packed rows, and measure whether they learn to end a middle.

It runs on one core and needs no network. docs/packing.md has the method and the results.
"""

import argparse
import itertools
import json
import statistics
import sys
import time
from pathlib import Path

import torch
from training import library, plot, real_code, ring
from training.loop import Plan
from training.model import HEAD_WIDTH, Shape
from training.real_code import Estimate, Recipe

OVERFLOWS = ("spread", "carry", "trim")
TABLE_LENGTHS = (12, 24, 36)  # and the one that fills a row
SHORTEST_ROW = 16
LONGEST_CODE_ROW = 256  # a longer one leaves the shortest held-out files no room for a pair
FEWEST_HELD_OUT = 10  # files; a bootstrap over fewer gives too narrow an interval
ROWS = ("plain", "carry", "spread")


def run_ring(options: argparse.Namespace, plan: Plan) -> None:
    longest = len(ring.RING) + ring.OVERHEAD
    if plan.length > longest:
        sys.exit(f"--length is {plan.length}; give {longest} or less, or a middle could go round the ring again.")
    options.out.mkdir(parents=True, exist_ok=True)
    lengths = ring.every_length(plan)
    shown = [length for length in TABLE_LENGTHS if length < lengths[-1]] + [lengths[-1]]
    print_head(["Overflow", "Order", *map(str, shown), "Worst length and seed", "Empty middles"])
    results = []
    for overflow in options.overflow:
        for seed in options.seeds:
            results += ring.run(overflow, seed, plan, lengths)
            (options.out / "ring.json").write_text(json.dumps([result._asdict() for result in results], indent=1))
        for order in ring.ORDERS:
            own = [result for result in results if result.overflow == overflow and result.order == order]
            means = [statistics.fmean(result.solved for result in own if result.length == length) for length in shown]
            worst = min(result.solved for result in own)
            empty = statistics.fmean(result.solved_empty for result in own)
            print_row([f"`{overflow}`", order.upper(), *(f"{share:.1%}" for share in [*means, worst, empty])])
    plot.save(results, options.out / "ring.png")
    print(f"\nWrote ring.json and ring.png in {options.out}.")


def run_code(options: argparse.Namespace, plan: Plan) -> None:
    if not 0 <= options.rate <= 1:
        sys.exit(f"--rate is {options.rate}; give a share from 0 to 1.")
    if plan.length > LONGEST_CODE_ROW:
        sys.exit(f"--length is {plan.length}; give {LONGEST_CODE_ROW} or less.")
    if options.vocabulary < library.BYTE_VOCABULARY:
        sys.exit(f"--vocabulary is {options.vocabulary}; give {library.BYTE_VOCABULARY} or more.")
    corpus = library.load(options.files)
    if options.held_out == "test":
        held_out = corpus.test
    else:
        held_out = corpus.validation
    if len(held_out) < FEWEST_HELD_OUT:
        sys.exit(f"--files is {options.files}, which holds out only {len(held_out)} files. Give 200 or more.")
    tokenizer = library.train_tokenizer(corpus.training, options.vocabulary)
    gains = ["Gain, any cut", "Gain, same kinds", "Gain, same characters"]
    print_head(["Rows", "Seed", "Left to right", "Middle", "End token", *gains])
    for name, seed in itertools.product(options.rows, options.seeds):
        if name == "plain":
            recipe = Recipe(rate=0, overflow="carry")
        else:
            recipe = Recipe(options.rate, overflow=name)
        model = real_code.trained(corpus.training, tokenizer, recipe, plan, seed)
        losses = real_code.measure(model, held_out, tokenizer, plan.length, options.pairs)
        means = [f"{losses.left_to_right:.3f}", f"{losses.middle:.3f}", f"{losses.end:.2f}"]
        estimates = [losses.gain_any_cut, losses.gain_same_kinds, losses.gain_same_characters]
        print_row([name, str(seed), *means, *map(spelled, estimates)])
    print(
        f"\n{len(corpus.training)} training and {len(held_out)} {options.held_out} files. {model.size():,} parameters."
    )


def spelled(estimate: Estimate) -> str:
    return f"{estimate.mean:+.3f} ({estimate.low:+.3f} to {estimate.high:+.3f})"


def print_head(names: list[str]) -> None:
    print_row(names)
    print("|---" * len(names) + "|")


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"it is {text}; give 1 or more")
    return int(text)


def add_plan(parser: argparse.ArgumentParser, plan: Plan) -> None:
    parser.formatter_class = argparse.ArgumentDefaultsHelpFormatter
    parser.add_argument("--layers", type=positive, default=plan.shape.layers, help="the model's depth")
    parser.add_argument("--width", type=positive, default=plan.shape.width, help=f"a multiple of {HEAD_WIDTH}")
    parser.add_argument("--length", type=positive, default=plan.length, help="ids in a row")
    parser.add_argument("--batch", type=positive, default=plan.batch, help="rows in a step")
    parser.add_argument("--steps", type=positive, default=plan.steps, help="training steps for each model")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="one model is trained for each")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)

    on_ring = commands.add_parser("ring", help="a task with one right answer")
    on_ring.set_defaults(run=run_ring)
    add_plan(on_ring, ring.PLAN)
    on_ring.add_argument("--overflow", nargs="+", choices=OVERFLOWS, default=OVERFLOWS, help="the rules to compare")
    on_ring.add_argument("--out", type=Path, default=Path("build/training"), help="for the figures and their plot")

    on_code = commands.add_parser("code", help="Python's own library")
    on_code.set_defaults(run=run_code)
    add_plan(on_code, real_code.PLAN)
    on_code.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="plain is rate 0")
    on_code.add_argument("--rate", type=float, default=0.5, help="the FIM rate under carry and spread")
    on_code.add_argument("--vocabulary", type=int, default=1024, help=f"{library.BYTE_VOCABULARY} gives single bytes")
    on_code.add_argument("--held-out", choices=["validation", "test"], default="test", help="the files to measure on")
    on_code.add_argument("--pairs", type=positive, default=20, help="pairs of examples from each held-out file")
    on_code.add_argument("--files", type=positive, help="use only this many files")

    options = parser.parse_args()
    if options.width % HEAD_WIDTH:
        parser.error(f"--width is {options.width}; give a multiple of {HEAD_WIDTH}.")
    if options.length < SHORTEST_ROW:
        parser.error(f"--length is {options.length}; give {SHORTEST_ROW} or more.")
    return options


def main() -> None:
    options = parse()
    torch.set_num_threads(1)
    plan = Plan(Shape(options.layers, options.width), options.length, options.batch, options.steps)
    options.run(options, plan)
    print(f"{plan.tokens():,} tokens for each model. {time.process_time() / 60:.1f} CPU minutes in all.")


if __name__ == "__main__":
    main()
