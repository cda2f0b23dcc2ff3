"""TOML files as editors save them."""

import numpy as np
import pytest

from option_zoo import OptionZooError
from option_zoo.storage.parsing import read_toml


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_any_usual_encoding_and_line_end(encoding, end, tmp_path):
    (path := tmp_path / "a.toml").write_bytes(f'# 20 °C{end}credit = "José"{end}'.encode(encoding))
    assert read_toml(path) == {"credit": "José"}


def test_utf_8_is_never_taken_for_another_encoding(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "a.toml"
    for _ in range(200):
        text = "".join(rng.choice([*"×€½π🤖前ßÅÄÖµ ]", "Büro", "Привет"], rng.integers(1, 6)))
        path.write_bytes(f'a = "{text}"\n'.encode())
        assert read_toml(path) == {"a": text}


def test_a_character_that_cannot_be_seen_is_shown(tmp_path):
    (path := tmp_path / "a.toml").write_bytes("a = 1\nb =\xa02\n".encode())
    with pytest.raises(OptionZooError, match=r"line 2.*b =\\xa02"):
        read_toml(path)
