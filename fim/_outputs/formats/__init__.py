"""The output formats, one file each."""

from fim._outputs.formats import jsonl, megatron, parquet
from fim._outputs.formats.base import OutputFormat

# By the name that `--to` takes.
OUTPUT_FORMATS: dict[str, OutputFormat] = {
    "parquet": parquet.Parquet(),
    "jsonl": jsonl.JsonLines(),
    "megatron": megatron.Megatron(),
}
