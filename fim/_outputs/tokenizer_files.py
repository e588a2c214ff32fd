"""The tokenizer's copy in the output folder, from which workers and later commands load it."""

from fim._base.errors import FimError
from fim._base.files import checksum, publishing, write_json
from fim._outputs.folder import TOKENIZER_FILES, Folder
from fim._packing.examples import ExampleBuilder


def save_tokenizer(builder: ExampleBuilder, folder: Folder) -> str | None:
    """Gives a note for the user where a tiktoken encoding cannot be written as a tokenizer.json."""
    vocabulary, preset = builder.vocabulary, builder.transform.preset
    if all((folder.path / name).exists() for name in TOKENIZER_FILES):
        return None
    try:
        content = vocabulary.to_json()
    except FimError as error:
        if vocabulary.appended:  # workers could have it in no other way
            raise
        return f"The folder has no copy of the tokenizer. {error}"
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
        file.write(content.encode())
    return None


def saved_checksums(folder: Folder) -> dict[str, str]:
    return {name: checksum(folder.path / name) for name in TOKENIZER_FILES if (folder.path / name).exists()}
