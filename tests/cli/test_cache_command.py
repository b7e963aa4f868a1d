import stretto
from corpora import assert_same_checkpoint
from stretto.data.cache.journal import sole_writer
from stretto.training.step import Stepper


def test_it_lists_and_frees_only_its_own_files(cli, corpus, cache):
    folder = stretto.prepare(corpus).cache
    (mine := folder.parent / "notes.txt").write_text("mine")
    (entry,) = stretto.cache().entries
    assert (entry.name, entry.freed) == (folder.name, 0)
    assert entry.bytes == sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) > 100_000
    with sole_writer(folder):
        assert "in use, and kept" in cli("cache", "--clean").out
    assert stretto.cache(clean=True).entries[0].freed == entry.bytes
    assert (stretto.cache().entries, mine.read_text()) == ([], "mine")
    assert len(stretto.prepare(corpus).utterances) == 8


def test_a_run_in_progress_is_not_harmed(corpus, cache, tmp_path, monkeypatch, caplog):
    options, step = {"model": "source-filter", "size": "tiny", "steps": 8, "batch_size": 2}, Stepper.step
    stretto.train(corpus, tmp_path / "calm", **options)
    monkeypatch.setattr(Stepper, "step", lambda *arguments: stretto.cache(clean=True) and step(*arguments))
    stretto.train(corpus, tmp_path / "cleaned", **options)
    assert_same_checkpoint(tmp_path / "calm", tmp_path / "cleaned")
    assert (stretto.cache().entries, "failed" in caplog.text) == ([], False)
