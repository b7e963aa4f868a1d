import os
import signal

import pytest

from faults import forked
from stretto import InputError
from stretto.files import read_text, replacing, write_text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# Each could mislead a detector: by its few letters, its first bytes or its last.
TEXTS = [
    '{"rate": 2}\n',
    "Un café",
    "Il était déjà là, à 5 €.\n",
    "à la carte",
    "c1|déjà vu\n",
    "c1|één",
    "c0|A red hen.\nc1|Il a été là.\n",
    "ID3|Größe\n",
    "BM1|Hello.\n",
    "# coding: koi8-r\nGrüße!",
]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_encoding_gives_the_text_back(tmp_path, encoding):
    for text in TEXTS:
        (tmp_path / "a.txt").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "a.txt") == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_the_file_decides_its_encoding(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes(("Hello.\n" * 50_000 + "Grüße").encode(encoding))
    assert read_text(tmp_path / "a.txt").endswith("Grüße")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Żółta łódź płynie po jeziorze."),
        ("cp1250", "Příliš žluťoučký kůň."),
        ("cp1250", "Az idő ma gyönyörű."),
        ("cp1254", "Günaydın, nasılsın?"),
        ("cp1257", "Labas rytas, ačiū. Mes einame į mokyklą."),
        ("cp1251", "Доброе утро"),
        ("cp1253", "Καλημέρα"),
        ("gb18030", "早上好，朋友"),
        ("cp932", "今日はいい天気です。"),
    ],
)
def test_another_code_page_is_refused_by_name(tmp_path, encoding, text):
    (tmp_path / "a.txt").write_bytes(f"c1|{text}\n".encode(encoding))
    with pytest.raises(InputError, match=rf"a\.txt: is not UTF-8.*{encoding}\. Save it as UTF-8"):
        read_text(tmp_path / "a.txt")


def test_the_next_write_removes_what_a_kill_left_but_not_what_a_living_writer_has(tmp_path):
    def killed(name):
        with replacing(tmp_path / name) as partial:
            partial.write_text("half")
            os.kill(os.getpid(), signal.SIGKILL)

    forked(lambda: killed("a.txt")).join()
    left = set(tmp_path.iterdir())
    assert "half" in {path.read_text() for path in left}
    with replacing(tmp_path / "a.txt") as partial:
        partial.write_text("slow")
        write_text(tmp_path / "a.txt", "quick")
        assert ((tmp_path / "a.txt").read_text(), left & set(tmp_path.iterdir())) == ("quick", set())
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.txt": "slow"}
