"""The tokenizer's copy in the output folder, from which workers and later commands load it."""

from fim._base.files import checksum, publishing, write_json
from fim._outputs.folder import TOKENIZER_FILES, Folder
from fim._packing.examples import ExampleBuilder


def save_tokenizer(builder: ExampleBuilder, folder: Folder) -> None:
    vocabulary, preset = builder.vocabulary, builder.transform.preset
    is_saved = all((folder.path / name).exists() for name in TOKENIZER_FILES)
    goes_by_name = vocabulary.library == "tiktoken" and not vocabulary.appended
    if is_saved or goes_by_name:
        return
    spellings = {number: token for token, number in vocabulary.named.items()}
    config: dict[str, object] = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": preset.end,
        "pad_token": spellings.get(builder.special["pad"], preset.end),
    }
    if preset.bos:
        config["bos_token"] = preset.bos
    config["clean_up_tokenization_spaces"] = False
    write_json(folder.path / "tokenizer_config.json", config, folder.scratch)
    with publishing(folder.path / "tokenizer.json", folder.scratch) as file:
        file.write(vocabulary.to_json().encode())


def saved_checksums(folder: Folder) -> dict[str, str]:
    return {name: checksum(folder.path / name) for name in TOKENIZER_FILES if (folder.path / name).exists()}
