"""The input formats, one file each."""

from fim._inputs.formats import arrow, dataset_shard, jsonl, parquet, source_file
from fim._inputs.formats.base import InputFormat

# Output folders store these names.
INPUT_FORMATS: dict[str, InputFormat] = {
    "jsonl": jsonl.JsonLines(),
    "parquet": parquet.Parquet(),
    "arrow": arrow.Arrow(),
    "source": source_file.SourceFile(),
    "stream": dataset_shard.DatasetShard(),
}
