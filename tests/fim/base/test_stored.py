import pytest

from fim import FimError
from fim._base.stored import StoredFormat


def test_a_record_passes_through_every_migration_after_its_own_version():
    stored = StoredFormat(
        [lambda old: old | {"steps": old["steps"] + "a"}, lambda old: old | {"steps": old["steps"] + "b"}]
    )
    upgraded = [stored.upgrade({"format_version": version, "steps": ""}, "it") for version in (1, 2, 3)]
    assert upgraded == [stored.stamp({"steps": steps}) for steps in ("ab", "b", "")]
    assert upgraded[0]["format_version"] == 3


@pytest.mark.parametrize("version", [0, 2, "1", None, [1]])
def test_an_unknown_version_is_refused(version):
    with pytest.raises(FimError, match="The file has format version .* up to version 1"):
        StoredFormat().upgrade({"format_version": version}, "The file")
