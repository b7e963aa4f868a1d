import pytest

from stretto import InputError
from stretto.files import read_text

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# Each could mislead a detector: by its length, its few letters, its first bytes or its last.
TEXTS = ["No.", '{"r": 2}', "Un café", "“Déjà vu,” 5 €.\n", "ID3|Größe\n", "BM1|Hello.\n", "# coding: koi8-r\nOlé!"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_encoding_gives_the_text_back(tmp_path, caplog, encoding):
    for text in TEXTS:
        (tmp_path / "a.txt").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "a.txt") == text
    assert ("as Windows-1252" in caplog.text) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_far_into_the_file_decides_its_encoding(tmp_path, encoding):
    (tmp_path / "a.txt").write_bytes(("Hello.\n" * 50_000 + "Grüße").encode(encoding))
    assert read_text(tmp_path / "a.txt").endswith("Grüße")


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1251", "Доброе утро"), ("cp1253", "Καλημέρα"), ("gbk", "早上好，朋友"), ("cp932", "おはようございます")],
)
def test_another_code_page_is_refused_by_line(tmp_path, encoding, text):
    (tmp_path / "a.txt").write_bytes(f"Hello.\n{text}\n".encode(encoding))
    with pytest.raises(InputError, match=r"a\.txt, line 2: not text in a known encoding"):
        read_text(tmp_path / "a.txt")
