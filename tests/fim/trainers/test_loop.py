"""scripts/loop and its training script, for a few steps, on a tiny model with SmolLM2's tokenizer."""

import json
import os

import pytest
from support import BIN, ROOT, code_documents, read_lines, run, write_tree

pytestmark = pytest.mark.slow


def tiny_model(vocab_size):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=vocab_size, eos_token_id=0, **sizes))


def test_a_padded_batch_has_the_loss_of_its_completions_alone():
    import torch
    from finetune import collate

    model = tiny_model(20)
    pairs = [
        {"input_ids": [3, 4, 5, 6, 7, 0], "completion_mask": [0, 0, 0, 0, 1, 1]},
        {"input_ids": [8, 9, 10, 0], "completion_mask": [0, 1, 1, 1]},
    ]
    losses = []
    for pair in pairs:
        chances = model(torch.tensor([pair["input_ids"]])).logits[0].log_softmax(dim=-1)
        places = [place for place, is_trained in enumerate(pair["completion_mask"]) if is_trained]
        losses += [-chances[place - 1, pair["input_ids"][place]].item() for place in places]
    assert model(**collate(pairs)).loss.item() == pytest.approx(sum(losses) / 5, rel=1e-6)


def test_the_loop_goes_from_a_folder_to_a_report(tmp_path):
    import transformers

    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")
    except OSError:
        pytest.skip("SmolLM2's tokenizer is not cached and the Hugging Face Hub is out of reach.")
    tokenizer.save_pretrained(tmp_path / "base")
    tiny_model(len(tokenizer)).save_pretrained(tmp_path / "base")
    code = write_tree(tmp_path / "code", {f"{n}.py": text for n, text in enumerate(code_documents(60, 1500))})
    variables = {"CODE": str(code), "MODEL": str(tmp_path / "base"), "STEPS": "3", "TASKS": "2"}
    folder = tmp_path / "loop"
    ran = run(ROOT / "scripts/loop", folder, env=os.environ | variables | {"PATH": f"{BIN}:{os.environ['PATH']}"})
    assert ran.code == 0, ran.err

    assert (folder / "tuned/model.safetensors").read_bytes() != (tmp_path / "base/model.safetensors").read_bytes()
    for name, figure in [("single_line", "pass@1"), ("problems", "exact_match")]:
        runs = [folder / each / name for each in ("before", "after", "no-suffix")]
        tasks = [{row["task_id"] for row in read_lines(each / "results.jsonl")} for each in runs]
        assert tasks[0] == tasks[1] == tasks[2]
        summaries = [json.loads((each / "results.summary.json").read_text()) for each in runs]
        assert all(figure in summary for summary in summaries)
        assert [summary["settings"]["postprocess"] for summary in summaries] == [["first-line"], [], []]
    assert "no-suffix" in (folder / "report.html").read_text()
