"""The files that the docs tell people to share hold nothing of the dataset: no path, name, transcript or recording."""

import base64
import re

import pytest

import stretto
from corpora import TEXTS, write_corpus
from stretto.doctor import examine, trials
from stretto.report import gallery

MARKER = "quokka"


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """A run in its default folder, on a dataset with the marker in its path, ids and text, and a skipped clip."""
    home = tmp_path_factory.mktemp(f"{MARKER}_home")
    corpus = write_corpus(home / f"{MARKER}_voice", [f"{MARKER} {text}" for text in TEXTS])
    for path in list((corpus / "wavs").iterdir()):
        path.rename(path.with_name(f"{MARKER}_{path.name}"))
    lines = [*(corpus / "metadata.csv").read_text("utf-8").splitlines(), f"gone|The {MARKER} has gone."]
    (corpus / "metadata.csv").write_text("".join(f"{MARKER}_{line}\n" for line in lines), "utf-8")

    def fail(*_):
        raise OSError(f"{corpus} is busy")

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setattr(gallery.Gallery, "add_pictures", fail)
        settings = {"data.audio_folder": str(corpus / "wavs")}
        return corpus, stretto.train(corpus, size="tiny", language="en", steps=2, settings=settings).run.resolve()


def assert_clean(path, corpus):
    content = path.read_bytes()
    said = stretto.pronounce(MARKER, language="en").sentences[0].symbols.strip(".")
    for secret in (MARKER, said, str(corpus.parents[1]), "A red hen"):
        assert secret.encode() not in content, (path.name, secret)


def test_the_report_holds_none_and_shows_them_from_beside_it(private):
    corpus, run = private
    assert_clean(run / "report.html", corpus)
    page, beside = ((run / name).read_text("utf-8") for name in ("report.html", "report-private/index.html"))
    embedded = {base64.b64decode(data) for data in re.findall(r'base64,([^"]+)', page)}
    assert embedded == {path.read_bytes() for path in run.glob("report-private/own-words-*.wav")}
    assert len(embedded) == 1
    assert 'src="report-private/index.html"' in page
    assert "Drawing the previews failed" in page
    assert all(part in beside for part in (f"{MARKER}_gone", f"{corpus} is busy", "Recording"))


def test_the_voice_file_holds_none(private, tmp_path):
    assert_clean(stretto.export(private[1], tmp_path / "voice.safetensors").path, private[0])


def test_the_doctors_file_holds_none(private, tmp_path, monkeypatch):
    monkeypatch.setattr(examine, "_PACE", 0)
    monkeypatch.setattr(trials, "_ideas", lambda *_: ())
    stretto.diagnose(private[0], config=private[1] / "config.toml", save=tmp_path / "doctor.json", progress=False)
    assert_clean(tmp_path / "doctor.json", private[0])
